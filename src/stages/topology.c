#include "stages/topology.h"

#include "core/place.h"

/* RabbitMQ 4 drops a message after 20 redeliveries unless told otherwise, and 3.10 reads -1 as
 * "at once". */
static struct arguments quorum_arguments(void)
{
    struct arguments arguments = {0};
    arguments_add_text(&arguments, "x-queue-type", "quorum");
    arguments_add_integer(&arguments, "x-delivery-limit", INT32_MAX);
    return arguments;
}

static void bind_inlet(struct channel *channel, const char *daemon, const char *queue)
{
    declare_binding(channel, queue, name_inlet_exchange(daemon).text, queue);
}

/* Without reject-publish the broker quietly falls back to at-most-once. */
static void declare_dead_lettering(struct channel *channel, const char *daemon, const char *queue,
                                   struct arguments *arguments)
{
    struct name exchange = name_dead_letter_exchange(daemon);
    struct arguments all = *arguments;
    arguments_add_text(&all, "x-dead-letter-exchange", exchange.text);
    arguments_add_text(&all, "x-dead-letter-strategy", "at-least-once");
    arguments_add_text(&all, "x-overflow", "reject-publish");
    declare_queue(channel, queue, &all);
    bind_inlet(channel, daemon, queue);
}

void topology_declare_inlet(struct channel *channel, const char *daemon)
{
    declare_exchange(channel, name_inlet_exchange(daemon).text, "direct", NULL);
}

void topology_declare_shared(struct channel *channel, const char *daemon)
{
    declare_internal_exchange(channel, name_dead_letter_exchange(daemon).text, "fanout");
    topology_declare_inlet(channel, daemon);
}

void topology_declare_returns(struct channel *channel, const char *daemon)
{
    struct name queue = name_returns_queue(daemon);
    struct arguments arguments = quorum_arguments();
    declare_queue(channel, queue.text, &arguments);
    declare_binding(channel, queue.text, name_dead_letter_exchange(daemon).text, "");
}

/* The exchange comes last: once a producer can publish, there must be a queue behind it. */
void topology_declare_intake(struct channel *channel, const char *daemon,
                             const struct route_config *route)
{
    struct name queue = name_intake_queue(daemon, route->name);
    struct arguments arguments = quorum_arguments();
    arguments_add_true(&arguments, "x-single-active-consumer");
    declare_dead_lettering(channel, daemon, queue.text, &arguments);
    declare_exchange(channel, route->intake, "fanout", NULL);
    declare_binding(channel, queue.text, route->intake, "");
}

void topology_declare_tier(struct channel *channel, const char *daemon, int64_t ttl_ms)
{
    struct arguments arguments = quorum_arguments();
    arguments_add_integer(&arguments, "x-message-ttl", ttl_ms);
    declare_dead_lettering(channel, daemon, name_tier_queue(daemon, ttl_ms).text, &arguments);
}

static void declare_classic(struct channel *channel, const char *daemon, const char *queue,
                            struct arguments arguments)
{
    arguments_add_text(&arguments, "x-queue-type", "classic");
    declare_queue(channel, queue, &arguments);
    bind_inlet(channel, daemon, queue);
}

/* What is overdue in a lane expires as its node boots, when a quorum queue has no leader yet and
 * would drop it. */
void topology_declare_lane_returns(struct channel *channel, const char *daemon)
{
    declare_classic(channel, daemon, name_lane_returns_queue(daemon).text, (struct arguments){0});
}

void topology_declare_lane(struct channel *channel, const char *daemon,
                           const struct route_config *route)
{
    struct name inlet = name_inlet_exchange(daemon);
    struct name returns = name_lane_returns_queue(daemon);
    struct arguments arguments = {0};
    arguments_add_integer(&arguments, "x-max-priority", LANE_SLOTS);
    arguments_add_text(&arguments, "x-dead-letter-exchange", inlet.text);
    arguments_add_text(&arguments, "x-dead-letter-routing-key", returns.text);
    topology_declare_lane_returns(channel, daemon);
    for (int turn = 0; turn < 2; turn++)
        declare_classic(channel, daemon,
                        name_lane_queue(daemon, route->name, route->lane_slot_ms, turn).text,
                        arguments);
}

void topology_declare_witness(struct channel *channel, const char *daemon, const char *queue)
{
    topology_declare_inlet(channel, daemon);
    declare_classic(channel, daemon, queue, (struct arguments){0});
}

void topology_declare_receipts_queue(struct channel *channel, const char *daemon)
{
    struct arguments arguments = quorum_arguments();
    declare_queue(channel, name_receipts_queue(daemon).text, &arguments);
}

uint64_t topology_send(struct channel *channel, const char *daemon, struct bytes queue,
                       struct bytes properties, struct bytes body, bool mandatory)
{
    struct name inlet = name_inlet_exchange(daemon);
    return channel_publish(
        channel,
        &(struct publication){.exchange = inlet.text,
                              .routing_key = queue,
                              .mandatory = mandatory,
                              .properties = properties.data ? properties : bytes_at("\0", 2),
                              .body = body});
}
