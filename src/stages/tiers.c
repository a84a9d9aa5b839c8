/* A shipment is taken when the broker confirms it. It is not if the broker refuses or returns it,
 * closes the channel, or is too slow; its owner then keeps the messages some other way. */
#include "stages/tiers.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "core/bundle.h"
#include "core/properties.h"
#include "runtime/clock.h"
#include "runtime/log.h"
#include "stages/publishers.h"
#include "stages/returns.h"
#include "stages/topology.h"

enum {
    CONFIRM_MS = 5000,
    REST_MS = 5000,
    FIRST_VERSION_FOR_CLUSTERS = 313
};

struct tiers {
    struct engine *engine;
    struct channel *channel;
    TAILQ_HEAD(, shipment) unconfirmed;
    bool declare_wanted;
    int64_t resting_until_ms; /* after a time-out, so that every batch does not wait for another */
};

struct shipment *shipment_new(struct route *route, struct place place)
{
    struct shipment *shipment = xmalloc(sizeof *shipment);
    *shipment =
        (struct shipment){.route = route, .place = place, .id = engine_new_id(route->engine)};
    bundle_begin(&shipment->body, shipment->id, route->name);
    return shipment;
}

void shipment_free(struct shipment *shipment)
{
    message_list_clear(&shipment->members);
    buffer_free(&shipment->body);
    free(shipment);
}

bool shipment_takes(const struct shipment *shipment, const struct route *route, struct place place,
                    const struct message *message)
{
    return shipment->route == route && shipment->place.kind == place.kind &&
           shipment->place.step_ms == place.step_ms && shipment->place.slot == place.slot &&
           bundle_has_room(&shipment->body, message);
}

void shipment_add(struct shipment *shipment, struct message *message)
{
    bundle_add(&shipment->body, message);
    message_list_append(&shipment->members, message);
}

static void conclude(struct tiers *tiers, struct shipment *shipment, bool taken)
{
    TAILQ_REMOVE(&tiers->unconfirmed, shipment, unconfirmed);
    shipment->done(shipment->owner, shipment, taken);
}

static void declare(void *owner, struct channel *channel)
{
    struct tiers *tiers = owner;
    const struct config *config = tiers->engine->config;
    tiers->declare_wanted = false;
    topology_declare_shared(channel, config->name);
    for (size_t i = 0; i < config->tiers.count; i++)
        topology_declare_tier(channel, config->name, config->tiers.ms[i]);
    for (size_t i = 0; i < config->route_count; i++)
        if (config->routes[i].lane_slot_ms)
            topology_declare_lane(channel, config->name, &config->routes[i]);
}

/* Ticks may have been lost along with whatever else was. */
static void tick_lanes_afresh(struct engine *engine)
{
    for (size_t i = 0; i < engine->route_count; i++)
        engine->routes[i]->lane_ticked_ms = 0;
}

/* In an older cluster, the broker's own dead-lettering can meet the returns queue while its leader
 * is dead, and then stays stuck. */
static bool could_stall(const struct engine *engine)
{
    return engine->config->amqp.node_count > 1 &&
           link_broker_version(publishers_own(engine->publishers)) < FIRST_VERSION_FOR_CLUSTERS;
}

static void on_ready(void *owner)
{
    struct tiers *tiers = owner;
    if (tiers->engine->config->tiers.count && could_stall(tiers->engine))
        log_info("long delays go to PostgreSQL, not the tiers: in a cluster before RabbitMQ 3.13, "
                 "a tier can stall when a node dies");
}

static void on_close(void *owner, const struct closure *closure)
{
    struct tiers *tiers = owner;
    engine_log_closure("tiers of", tiers->engine->config->name, closure);
    tick_lanes_afresh(tiers->engine);
    while (!TAILQ_EMPTY(&tiers->unconfirmed))
        conclude(tiers, TAILQ_FIRST(&tiers->unconfirmed), false);
}

static void on_return(void *owner, const struct envelope *envelope, struct message *message)
{
    (void)envelope;
    struct tiers *tiers = owner;
    struct shipment *shipment;
    TAILQ_FOREACH (shipment, &tiers->unconfirmed, unconfirmed)
        shipment->returned |= bytes_equal(message->body, buffer_bytes(&shipment->body));
    log_warning("queue %s is missing, and is being declared again",
                bytes_printable(message->routing_key).text);
    free(message);
    tick_lanes_afresh(tiers->engine);
    tiers->declare_wanted = true;
}

static void on_confirm(void *owner, uint64_t first, uint64_t last, bool taken)
{
    struct tiers *tiers = owner;
    if (!taken)
        log_warning("a tier refused a bundle; its messages go to PostgreSQL");
    for (struct shipment *next, *shipment = TAILQ_FIRST(&tiers->unconfirmed);
         shipment && shipment->number <= last; shipment = next) {
        next = TAILQ_NEXT(shipment, unconfirmed);
        if (shipment->number >= first)
            conclude(tiers, shipment, taken && !shipment->returned);
    }
}

static const struct channel_handlers handlers = {.on_open = declare,
                                                 .on_ready = on_ready,
                                                 .on_close = on_close,
                                                 .on_message = on_return,
                                                 .on_confirm = on_confirm};

struct tiers *tiers_new(struct engine *engine)
{
    struct tiers *tiers = xcalloc(1, sizeof *tiers);
    tiers->engine = engine;
    TAILQ_INIT(&tiers->unconfirmed);
    tiers->channel = channel_new(publishers_own(engine->publishers), &handlers, tiers);
    return tiers;
}

void tiers_free(struct tiers *tiers)
{
    channel_free(tiers->channel);
    free(tiers);
}

void tiers_declare(struct tiers *tiers)
{
    tiers->declare_wanted = true;
    tiers_tick(tiers);
}

void tiers_tick(struct tiers *tiers)
{
    if (channel_is_spoilt(tiers->channel) && TAILQ_EMPTY(&tiers->unconfirmed)) {
        channel_free(tiers->channel);
        tiers->channel = channel_new(publishers_own(tiers->engine->publishers), &handlers, tiers);
        tick_lanes_afresh(tiers->engine);
    }
    if (tiers->declare_wanted && channel_is_settled(tiers->channel))
        declare(tiers, tiers->channel);
    int64_t now_ms = clock_monotonic_ms();
    struct shipment *oldest;
    while ((oldest = TAILQ_FIRST(&tiers->unconfirmed)) && now_ms - oldest->sent_ms > CONFIRM_MS) {
        log_warning("a tier did not confirm a bundle in time; its messages go to PostgreSQL");
        tiers->resting_until_ms = now_ms + REST_MS;
        conclude(tiers, oldest, false);
    }
}

bool tiers_are_ready(const struct tiers *tiers)
{
    return channel_is_ready(tiers->channel);
}

bool tiers_take(const struct tiers *tiers, struct place place)
{
    if (place.kind == PLACE_STORE || (place.kind == PLACE_TIER && could_stall(tiers->engine)))
        return false;
    return tiers_are_ready(tiers) && !channel_is_spoilt(tiers->channel) &&
           returns_are_ready(tiers->engine->returns) &&
           !publishers_are_blocked(tiers->engine->publishers) &&
           (!tiers->resting_until_ms || clock_monotonic_ms() >= tiers->resting_until_ms);
}

static uint64_t publish(struct tiers *tiers, struct name queue, struct properties properties,
                        struct bytes body)
{
    struct buffer encoded = {0};
    properties.values[PROPERTY_DELIVERY_MODE] = DELIVERY_PERSISTENT;
    properties_encode(&properties, &encoded);
    uint64_t number = topology_send(tiers->channel, tiers->engine->config->name,
                                    bytes_of(queue.text), buffer_bytes(&encoded), body, true);
    buffer_free(&encoded);
    return number;
}

/* It expires as its slot begins, and the sprint then fires each member at its own time. */
static uint64_t publish_to_lane(struct tiers *tiers, const struct route *route, int64_t slot_ms,
                                int64_t slot, struct bytes body)
{
    char ttl[24];
    snprintf(ttl, sizeof ttl, "%" PRId64, MAX(slot * slot_ms - clock_wall_ms(), 0));
    uint8_t priority = (uint8_t)(LANE_SLOTS - slot % LANE_SLOTS);
    struct name queue = name_lane_queue(tiers->engine->config->name, route->name, slot_ms,
                                        (int)(slot / LANE_SLOTS % 2));
    return publish(tiers, queue,
                   (struct properties){.values[PROPERTY_PRIORITY] = bytes_at(&priority, 1),
                                       .values[PROPERTY_EXPIRATION] = bytes_of(ttl)},
                   body);
}

/* The broker does not reset its expiry timer for a message that jumps the queue. An empty bundle in
 * every earlier slot makes it look in each of them anyway. */
static void tick_lane(struct tiers *tiers, struct route *route, struct place place)
{
    if (route->lane_slot_ms != place.step_ms)
        route->lane_ticked_ms = 0;
    route->lane_slot_ms = place.step_ms;
    int64_t slot = MAX(route->lane_ticked_ms, clock_wall_ms()) / place.step_ms + 1;
    if (slot > place.slot)
        return;
    struct buffer tick = {0};
    bundle_begin(&tick, 0, route->name);
    bundle_end(&tick);
    for (; slot <= place.slot; slot++)
        publish_to_lane(tiers, route, place.step_ms, slot, buffer_bytes(&tick));
    route->lane_ticked_ms = place.slot * place.step_ms;
    buffer_free(&tick);
}

void tiers_send(struct tiers *tiers, struct shipment *shipment, shipment_done *done, void *owner)
{
    struct place place = shipment->place;
    bundle_end(&shipment->body);
    struct bytes body = buffer_bytes(&shipment->body);
    if (place.kind == PLACE_LANE) {
        tick_lane(tiers, shipment->route, place);
        shipment->number = publish_to_lane(tiers, shipment->route, place.step_ms, place.slot, body);
        shipment->returns_ms = place.slot * place.step_ms;
    } else {
        struct name queue = name_tier_queue(tiers->engine->config->name, place.step_ms);
        shipment->number = publish(tiers, queue, (struct properties){0}, body);
        shipment->returns_ms = clock_wall_ms() + place.step_ms;
    }
    shipment->sent_ms = clock_monotonic_ms();
    shipment->done = done;
    shipment->owner = owner;
    TAILQ_INSERT_TAIL(&tiers->unconfirmed, shipment, unconfirmed);
}
