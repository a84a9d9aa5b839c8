/* A publish is delivered when it is confirmed without having been returned, and refused otherwise.
 *
 * When the channel closes, the broker does not say which publish was at fault. If the cause lies
 * with the target or the connection, what was unconfirmed simply goes again later. If it lies with
 * a message, they go again one at a time, until the guilty one is the only one in flight.
 */
#include "stages/delivery.h"

#include "amqp/declare.h"
#include "core/batch.h"
#include "core/field.h"
#include "core/properties.h"
#include "runtime/clock.h"
#include "stages/dispatch.h"
#include "stages/publishers.h"
#include "stages/settle.h"

/* Not delayd-id, which consumers skip repeats by: a batch that is sent again may hold other
 * messages. */
#define BATCH_HEADER "delayd-batch"

enum {
    /* A route that merges may have far more messages in flight, and each confirm walks them. */
    UNCONFIRMED_PUBLISHES = 2048
};

struct delivery {
    struct route *route;
    struct link *link;
    struct channel *channel;
    struct message_list flight; /* each `tag` is the number of its publish */
    size_t publishes;
    enum wait refusal; /* why the channel last closed */
    bool not_found;
    struct outgoing outgoing;
};

static void on_open(void *owner, struct channel *channel)
{
    struct delivery *delivery = owner;
    const struct route_config *config = delivery->route->config;
    if (!config->target)
        return;
    if (!delivery->not_found || !config->target_type)
        declare_exchange_exists(channel, config->target);
    else if (config->plugin)
        declare_delayed_exchange(channel, config->target, config->target_type);
    else
        declare_exchange(channel, config->target, config->target_type, NULL);
}

static void on_ready(void *owner)
{
    struct delivery *delivery = owner;
    dispatch_wake(delivery->route->dispatch);
}

enum fault {
    FAULT_ELSEWHERE,
    FAULT_TARGET,
    FAULT_PERMISSION,
    FAULT_MESSAGE_FOR_NOW,
    FAULT_MESSAGE
};

static enum fault fault_of(const struct closure *closure)
{
    const char *why = closure->why.text;
    if (closure->whole_link)
        return closure->code >= AMQP_FRAME_ERROR ? FAULT_MESSAGE_FOR_NOW : FAULT_ELSEWHERE;
    if (closure->code == AMQP_ACCESS_REFUSED)
        return strstr(why, "access to topic") ? FAULT_MESSAGE_FOR_NOW : FAULT_PERMISSION;
    /* An exchange whose plugin has been disabled still exists, but refuses every message. */
    if (closure->code == AMQP_NOT_FOUND || closure->method == AMQP_EXCHANGE_DECLARE_METHOD ||
        strstr(why, "Cannot route message through"))
        return FAULT_TARGET;
    return closure->code == AMQP_PRECONDITION_FAILED ? FAULT_MESSAGE : FAULT_ELSEWHERE;
}

static void on_close(void *owner, const struct closure *closure)
{
    struct delivery *delivery = owner;
    struct route *route = delivery->route;
    enum fault fault = fault_of(closure);
    delivery->not_found = closure->code == AMQP_NOT_FOUND;
    if (!delivery->not_found || !route->config->target_type)
        engine_log_closure("target of route", route->name, closure);
    delivery->refusal = fault == FAULT_TARGET       ? WAIT_TARGET_MISSING
                        : fault == FAULT_PERMISSION ? WAIT_TARGET_REFUSED
                                                    : WAIT_BROKER_AWAY;
    delivery->publishes = 0;

    for (struct message *message = delivery->flight.first; message; message = message->next) {
        message->flags &= ~(uint32_t)FLAG_RETURNED;
        if (fault >= FAULT_MESSAGE_FOR_NOW && delivery->flight.count > 1)
            message->flags |= FLAG_ALONE;
    }
    if (fault < FAULT_MESSAGE_FOR_NOW || delivery->flight.count != 1) {
        dispatch_put_back(route->dispatch, &delivery->flight);
        return;
    }
    struct message *guilty = message_list_take(&delivery->flight);
    struct error reason;
    error_format(&reason, "the broker refused it: %s", closure->why.text);
    guilty->flags |= FLAG_ALONE;
    if (fault == FAULT_MESSAGE)
        settle_unsendable(route->settle, guilty, reason.text);
    else
        settle_refused(route->settle, guilty, reason.text);
}

/* A return has no number, so it is matched by the id in its headers. */
static void on_return(void *owner, const struct envelope *envelope, struct message *returned)
{
    (void)envelope;
    struct delivery *delivery = owner;
    struct bytes headers = properties_get(returned->properties, PROPERTY_HEADERS);
    struct bytes name = field_text(field_find(headers, ID_HEADER));
    if (!name.data)
        name = field_text(field_find(headers, BATCH_HEADER));
    int64_t id = message_id_in_name(name);
    struct message *message = delivery->flight.first;
    while (message && (message->flags & FLAG_RETURNED || message_known_id(message) != id))
        message = message->next;
    for (uint64_t number = message ? message->tag : 0; message && message->tag == number;
         message = message->next)
        message->flags |= FLAG_RETURNED;
    free(returned);
}

static void conclude(struct route *route, struct message *message, bool taken)
{
    bool returned = message->flags & FLAG_RETURNED;
    message->flags &= ~(uint32_t)(FLAG_RETURNED | FLAG_ALONE);
    if (!taken) {
        settle_refused(route->settle, message, "refused: a queue is full or unavailable");
    } else if (!returned) {
        route->metrics->delivered++;
        settle_delivered(route->settle, message);
    } else if (route->config->unroutable == UNROUTABLE_DROP) {
        route->metrics->dropped++;
        settle_delivered(route->settle, message);
    } else {
        settle_refused(route->settle, message, "unroutable: no queue is bound for its routing key");
    }
}

static void on_confirm(void *owner, uint64_t first, uint64_t last, bool taken)
{
    struct delivery *delivery = owner;
    struct message *before = NULL;
    uint64_t concluded = 0;
    for (struct message *message = delivery->flight.first; message && message->tag <= last;
         message = before ? before->next : delivery->flight.first) {
        if (message->tag < first) {
            before = message;
            continue;
        }
        delivery->publishes -= message->tag != concluded;
        concluded = message->tag;
        conclude(delivery->route, message_list_take_after(&delivery->flight, before), taken);
    }
    delivery_tick(delivery);
    dispatch_wake(delivery->route->dispatch);
}

static const struct channel_handlers handlers = {.on_open = on_open,
                                                 .on_ready = on_ready,
                                                 .on_close = on_close,
                                                 .on_message = on_return,
                                                 .on_confirm = on_confirm};

struct delivery *delivery_new(struct route *route)
{
    struct delivery *delivery = xmalloc(sizeof *delivery);
    *delivery = (struct delivery){.route = route,
                                  .link = publishers_allot(route->engine->publishers),
                                  .refusal = WAIT_BROKER_AWAY};
    return delivery;
}

void delivery_free(struct delivery *delivery)
{
    channel_free(delivery->channel);
    message_list_clear(&delivery->flight);
    outgoing_free(&delivery->outgoing);
    free(delivery);
}

void delivery_tick(struct delivery *delivery)
{
    struct route *route = delivery->route;
    if (delivery->channel && !delivery->flight.first &&
        (!route->running || channel_is_spoilt(delivery->channel))) {
        channel_free(delivery->channel);
        delivery->channel = NULL;
    }
    if (!delivery->channel && route->running)
        delivery->channel = channel_new(delivery->link, &handlers, delivery);
}

void delivery_declare(struct delivery *delivery)
{
    const char *target = delivery->route->config->target;
    if (target && channel_is_settled(delivery->channel))
        declare_exchange_exists(delivery->channel, target);
}

enum wait delivery_wait(const struct delivery *delivery)
{
    if (publishers_are_blocked(delivery->route->engine->publishers))
        return WAIT_BROKER_BLOCKED;
    if (channel_is_ready(delivery->channel))
        return WAIT_NONE;
    return link_is_up(delivery->link) ? delivery->refusal : WAIT_BROKER_AWAY;
}

bool delivery_takes(const struct delivery *delivery, const struct message *message)
{
    const struct message *oldest = delivery->flight.first;
    if (!link_has_room(delivery->link) || channel_is_spoilt(delivery->channel) ||
        delivery->publishes >= UNCONFIRMED_PUBLISHES ||
        (oldest && (oldest->flags | message->flags) & FLAG_ALONE))
        return false;
    for (; message->last_id && oldest; oldest = oldest->next)
        if (oldest->last_id == message->last_id)
            return false;
    return true;
}

size_t delivery_unconfirmed(const struct delivery *delivery)
{
    return delivery->flight.count;
}

/* Leaves the first of `run` in `outgoing`, or fails it. */
static bool prepare(struct delivery *delivery, const struct sender *sender,
                    struct message_list *run)
{
    struct error error;
    if (outgoing_prepare(&delivery->outgoing, sender, run->first, 0, &error))
        return true;
    settle_unsendable(delivery->route->settle, message_list_take(run), error.text);
    return false;
}

static void launch(struct delivery *delivery, struct message_list *sent, struct bytes routing_key,
                   struct bytes properties, struct bytes body)
{
    uint64_t number = channel_publish(
        delivery->channel,
        &(struct publication){delivery->outgoing.exchange, routing_key, true, properties, body});
    int64_t now_us = clock_wall_us();
    delivery->publishes++;
    for (struct message *message; (message = message_list_take(sent));) {
        message->tag = number;
        metrics_observe_lateness(delivery->route->metrics, now_us - message->fire_ms * 1000);
        message_list_append(&delivery->flight, message);
    }
}

static void launch_batch(struct delivery *delivery, struct message_list *members,
                         struct buffer *body)
{
    struct buffer headers = {0};
    struct buffer encoded = {0};
    field_add_text(&headers, BATCH_HEADER,
                   bytes_of(message_name(delivery->route->engine->term.tag, members->first).text));
    properties_encode(
        &(struct properties){.values[PROPERTY_CONTENT_TYPE] = bytes_of(BATCH_CONTENT_TYPE),
                             .values[PROPERTY_HEADERS] = buffer_bytes(&headers),
                             .values[PROPERTY_DELIVERY_MODE] = DELIVERY_PERSISTENT},
        &encoded);
    batch_end(body);
    launch(delivery, members, members->first->routing_key, buffer_bytes(&encoded),
           buffer_bytes(body));
    buffer_free(&encoded);
    buffer_free(&headers);
}

static void send_merged(struct delivery *delivery, struct sender *sender, struct message_list *run)
{
    struct message_list members = {0};
    struct buffer body = {0};
    /* A record's properties travel in the body, where no frame limits them. */
    sender->properties_limit = SIZE_MAX;
    while (run->first && prepare(delivery, sender, run) &&
           batch_add(&body, run->first->routing_key, buffer_bytes(&delivery->outgoing.properties),
                     run->first->body))
        message_list_append(&members, message_list_take(run));
    if (members.first)
        launch_batch(delivery, &members, &body);
    buffer_free(&body);
}

void delivery_send(struct delivery *delivery, struct message_list *run)
{
    struct route *route = delivery->route;
    struct sender sender = route_sender(route, delivery->link);
    struct outgoing *outgoing = &delivery->outgoing;
    if (route->config->merge)
        send_merged(delivery, &sender, run);
    else if (prepare(delivery, &sender, run))
        launch(delivery, run, outgoing->routing_key, buffer_bytes(&outgoing->properties),
               run->first->body);
}
