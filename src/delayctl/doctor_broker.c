/* doctor's checks of the broker. None of them can put a message in a consumer's queue. */
#include <inttypes.h>
#include <openssl/rand.h>

#include "core/field.h"
#include "core/names.h"
#include "core/properties.h"
#include "delayctl/doctor.h"
#include "runtime/clock.h"

#define RIGHTS_REMEDY "give the login the rights that delayctl permissions daemon prints"
#define SERVER_REMEDY "see RabbitMQ's log and alarms"
#define DECLARE_REMEDY "start or restart delayd, which declares it"

enum {
    /* Each costs a full time-out. */
    MOST_LOST_PINGS = 3
};

struct pings {
    int lost;
    bool clock_was_judged;
};

/* Reports why the last call failed. `if_missing` is the remedy for "not found". */
static void report_closure(struct doctor *doctor, const char *if_missing)
{
    const struct broker *broker = &doctor->command->broker;
    const char *remedy = broker_said(broker, AMQP_ACCESS_REFUSED) ? RIGHTS_REMEDY : SERVER_REMEDY;
    doctor_report(doctor, VERDICT_PROBLEM,
                  broker_said(broker, AMQP_NOT_FOUND) ? if_missing : remedy, "%s",
                  broker->closure.why.text);
}

static void publish_bare(struct broker *broker, const char *exchange, const char *routing_key,
                         const struct properties *properties)
{
    struct buffer encoded = {0};
    properties_encode(properties, &encoded);
    channel_publish(broker->channel, &(struct publication){.exchange = exchange,
                                                           .routing_key = bytes_of(routing_key),
                                                           .properties = buffer_bytes(&encoded),
                                                           .body = bytes_of("")});
    buffer_free(&encoded);
}

/* AMQP cannot ask whether a publish would be allowed. The broker checks the right and the exchange
 * before it reads the expiration, so one that makes no sense is refused for that only if the rest
 * is in order. Should a broker accept it, the transaction is rolled back. */
static bool may_publish(struct broker *broker, const char *exchange)
{
    if (!broker_begin(broker))
        return false;
    channel_call(broker->channel, AMQP_TX_SELECT_METHOD, &(amqp_tx_select_t){0});
    publish_bare(broker, exchange, "",
                 &(struct properties){.values[PROPERTY_EXPIRATION] = bytes_of("delayctl doctor")});
    channel_call(broker->channel, AMQP_TX_ROLLBACK_METHOD, &(amqp_tx_rollback_t){0});
    return broker_settle(broker) || broker_said(broker, AMQP_PRECONDITION_FAILED);
}

/* Declaring an exchange that exists changes nothing, and the refusal names its real type. */
static void check_delayed_type(struct doctor *doctor, const char *target)
{
    struct broker *broker = &doctor->command->broker;
    if (broker_begin(broker))
        declare_exchange(broker->channel, target, "fanout", NULL);
    const char *real = broker_settle(broker) ? "" : strstr(broker->closure.why.text, "current is");
    if (!real && !broker_said(broker, AMQP_PRECONDITION_FAILED))
        report_closure(doctor, SERVER_REMEDY);
    else if (real && !strstr(real, DELAYED_EXCHANGE_TYPE))
        doctor_report(doctor, VERDICT_WARNING, "remove plugin = yes, or replace the exchange",
                      "%s is not an " DELAYED_EXCHANGE_TYPE " exchange, so it is never fed",
                      target);
}

static void check_target(struct doctor *doctor, const struct route_config *route)
{
    struct broker *broker = &doctor->command->broker;
    const char *target = route->target ? route->target : "";
    doctor->check = "target";
    if (!may_publish(broker, target)) {
        report_closure(doctor, route->target_type ? DECLARE_REMEDY
                                                  : "declare the exchange, or set target_type");
        return;
    }
    doctor_report(doctor, VERDICT_OK, NULL, "%s takes this login's messages",
                  *target ? target : "the default exchange");
    if (route->plugin)
        check_delayed_type(doctor, target);
    /* The daemon needs no right on these queues, and without one the broker may not tell. */
    for (size_t i = 0; i < route->return_to.count && !broker->broken; i++)
        if (!broker_find_queue(broker, route->return_to.items[i]) &&
            !broker_said(broker, AMQP_ACCESS_REFUSED))
            report_closure(doctor, "declare the queue, or take it out of return_to");
}

static bool check_intake(struct doctor *doctor, const struct route_config *route)
{
    struct broker *broker = &doctor->command->broker;
    struct name queue = name_intake_queue(doctor->command->config->name, route->name);
    doctor->check = "intake";
    if (!broker_find_exchange(broker, route->intake) || !broker_find_queue(broker, queue.text)) {
        report_closure(doctor, DECLARE_REMEDY);
        return false;
    }
    if (broker->queue_consumers > 1)
        doctor_report(doctor, VERDICT_WARNING,
                      "stop any consumer but delayd: it would take messages before their time",
                      "queue %s has %d consumers", queue.text, (int)broker->queue_consumers);
    else
        doctor_report(doctor, VERDICT_OK, NULL, "%s exists, with %s waiting", route->intake,
                      display_many(broker->queue_length, "message").text);
    return true;
}

/* The broker's clock shows only where it stamps what it takes, as it did the daemon's answer. */
static void check_stamp(struct doctor *doctor, int64_t sent_ms)
{
    struct bytes properties = doctor->command->broker.arrival->properties;
    struct field stamp =
        field_find(properties_get(properties, PROPERTY_HEADERS), "timestamp_in_ms");
    int64_t stamp_ms;
    doctor->route = NULL;
    doctor->check = "clock";
    if (field_integer(stamp, &stamp_ms))
        doctor_compare_clock(doctor, "RabbitMQ", sent_ms, stamp_ms, clock_wall_ms());
    else if (doctor->command->config->amqp.trust_timestamp)
        doctor_report(doctor, VERDICT_WARNING,
                      "set message_interceptors.incoming.set_header_timestamp.overwrite = true",
                      "trust_timestamp is on, but the broker sets no timestamp_in_ms");
}

static bool send_ping(struct broker *broker, const char *daemon, const char *route)
{
    uint64_t nonce = 0;
    RAND_bytes((unsigned char *)&nonce, sizeof nonce);
    struct name inlet = name_inlet_exchange(daemon);
    char *queue = xasprintf("%s.doctor.%016" PRIx64, daemon, nonce);
    bool ready = broker_begin(broker);
    if (ready) {
        declare_private_queue(broker->channel, queue);
        declare_binding(broker->channel, queue, inlet.text, queue);
        declare_consumer(broker->channel, queue, 1);
        ready = broker_settle(broker);
    }
    if (ready)
        publish_bare(
            broker, inlet.text, name_intake_queue(daemon, route).text,
            &(struct properties){.values = {[PROPERTY_CONTENT_TYPE] = bytes_of(PING_CONTENT_TYPE),
                                            [PROPERTY_REPLY_TO] = bytes_of(queue)}});
    free(queue);
    return ready;
}

static void check_round_trip(struct doctor *doctor, const char *route, struct pings *pings)
{
    struct broker *broker = &doctor->command->broker;
    int64_t sent_ms = clock_wall_ms();
    int64_t began_ms = clock_monotonic_ms();
    doctor->check = "round trip";
    if (pings->lost == MOST_LOST_PINGS) {
        doctor_report(doctor, VERDICT_NOTE, "run doctor again", "not tried, after so many failed");
    } else if (send_ping(broker, doctor->command->config->name, route) && broker_receive(broker)) {
        doctor_report(doctor, VERDICT_OK, NULL,
                      "through the intake, the daemon and the store in %s",
                      display_span(clock_monotonic_ms() - began_ms).text);
        if (!pings->clock_was_judged)
            check_stamp(doctor, sent_ms);
        pings->clock_was_judged = true;
    } else if (broker->broken || broker->closed) {
        report_closure(doctor, DECLARE_REMEDY);
    } else {
        pings->lost++;
        doctor_report(doctor, VERDICT_PROBLEM,
                      "see in delayctl status whether the intake is behind, and the daemon's log",
                      "the daemon did not answer within %s", display_span(BROKER_PATIENCE_MS).text);
    }
}

/* The last node that answers, or ANY_NODE if none does. */
static int check_nodes(struct doctor *doctor)
{
    struct command *command = doctor->command;
    struct broker *broker = &command->broker;
    int reached = ANY_NODE;
    for (int node = 0; node < (int)command->config->amqp.node_count; node++) {
        const struct node_config *settings = &command->config->amqp.nodes[node];
        if (broker_open(broker, command->config, node)) {
            reached = node;
            doctor_report(doctor, VERDICT_OK, NULL, "logged in to %s as %s", settings->label,
                          settings->user);
        } else {
            doctor_report(doctor, VERDICT_PROBLEM,
                          broker->closure.code
                              ? "check the login, the password and the vhost in [amqp]"
                              : "check that RabbitMQ is running there, and url in [amqp]",
                          "%s", broker->closure.why.text);
        }
        broker_close(broker);
    }
    return reached;
}

void doctor_check_broker(struct doctor *doctor)
{
    struct config *config = doctor->command->config;
    struct broker *broker = &doctor->command->broker;
    struct pings pings = {0};
    doctor->check = "broker";
    doctor->route = NULL;
    int node = check_nodes(doctor);
    if (node == ANY_NODE)
        return;
    if (!broker_open(broker, config, node))
        report_closure(doctor, SERVER_REMEDY);
    for (size_t i = 0; i < config->route_count && !broker->broken; i++) {
        const struct route_config *route = &config->routes[i];
        doctor->route = route->name;
        bool has_intake = check_intake(doctor, route);
        if (!broker->broken)
            check_target(doctor, route);
        if (has_intake && doctor->daemon.active && !broker->broken)
            check_round_trip(doctor, route->name, &pings);
    }
}
