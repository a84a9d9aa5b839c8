/* A bundle that the broker does not take, for whatever reason, has its members stored instead. If
 * it did arrive after all, they are recognised by their ids when it returns. */
#include "stages/placement.h"

#include "core/place.h"
#include "core/units.h"
#include "runtime/clock.h"
#include "runtime/log.h"
#include "stages/feed.h"
#include "stages/purges.h"
#include "stages/tiers.h"

#define PLACEMENT_BYTES (2 * MEGABYTE)
#define ALL_PLACEMENTS_BYTES (8 * MEGABYTE)

/* In `plain` and `keyed`, a message's `tag` is its route's id. */
struct placement {
    struct engine *engine;
    placement_done *done;
    void *owner;
    int64_t now_ms;
    size_t count;
    size_t cost_bytes;
    struct writes writes;
    struct message_list plain;
    struct message_list keyed;
    LIST_HEAD(, shipment) shipments;
};

bool placement_may_begin(const struct engine *engine)
{
    return engine->placing_bytes < ALL_PLACEMENTS_BYTES;
}

struct placement *placement_new(struct engine *engine, placement_done *done, void *owner)
{
    struct placement *placement = xmalloc(sizeof *placement);
    *placement = (struct placement){
        .engine = engine, .done = done, .owner = owner, .now_ms = clock_wall_ms()};
    return placement;
}

void placement_free(struct placement *placement)
{
    for (struct shipment *next, *shipment = LIST_FIRST(&placement->shipments); shipment;
         shipment = next) {
        next = LIST_NEXT(shipment, of_owner);
        shipment_free(shipment);
    }
    placement->engine->placing_bytes -= placement->cost_bytes;
    message_list_clear(&placement->plain);
    message_list_clear(&placement->keyed);
    writes_free(&placement->writes);
    free(placement);
}

bool placement_is_empty(const struct placement *placement)
{
    return placement->count == 0;
}

bool placement_is_full(const struct placement *placement)
{
    return placement->count >= PLACEMENT_MESSAGES || placement->cost_bytes >= PLACEMENT_BYTES;
}

static void count(struct placement *placement, const struct message *message)
{
    placement->count++;
    placement->cost_bytes += message_cost(message);
    placement->engine->placing_bytes += message_cost(message);
}

static void enrol(struct placement *placement, struct message *message)
{
    message->id = engine_new_id(placement->engine);
    message->flags = 0;
    count(placement, message);
}

static void fail(struct placement *placement, struct route *route, struct message *message,
                 const char *reason)
{
    writes_failure(&placement->writes, route->id, message, reason);
    route_report_failure(route, message, reason);
    free(message);
}

static void store_plain(struct placement *placement, struct route *route, struct message *message)
{
    message->fire_ms = place_fire_ms(route->config, message->due_ms);
    message->tag = (uint64_t)route->id;
    writes_plain(&placement->writes, route->id, message);
    message_list_append(&placement->plain, message);
}

static void place_plain(struct placement *placement, struct route *route, struct message *message)
{
    struct engine *engine = placement->engine;
    struct place place = place_choose(engine->config, route->config, message, placement->now_ms);
    if (!route->running || !tiers_take(engine->tiers, place)) {
        store_plain(placement, route, message);
        return;
    }
    struct shipment *shipment;
    LIST_FOREACH (shipment, &placement->shipments, of_owner)
        if (shipment_takes(shipment, route, place, message))
            break;
    if (!shipment) {
        shipment = shipment_new(route, place);
        LIST_INSERT_HEAD(&placement->shipments, shipment, of_owner);
    }
    shipment_add(shipment, message);
}

static void store_keyed(struct placement *placement, struct route *route, struct message *message,
                        const struct request *request, struct outbox_position origin,
                        const char *reason)
{
    message->key = request->key;
    message->recheck_ms = request->recheck_ms;
    message->tag = (uint64_t)route->id;
    if (request->key.data == (const uint8_t *)request->digits) {
        struct message *with_key = message_copy(message);
        free(message);
        message = with_key;
    }
    writes_keyed(&placement->writes, route->id, message, request->action, origin,
                 route->config->key_memory_ms, reason);
    message_list_append(&placement->keyed, message);
}

/* What comes from the outbox is in PostgreSQL already, so it stays there and can be listed. */
void placement_accept(struct placement *placement, struct route *route, struct message *message,
                      const struct request *request, struct outbox_position origin)
{
    enrol(placement, message);
    route->metrics->received++;
    message->due_ms = request->due_ms;
    message->fire_ms = place_fire_ms(route->config, message->due_ms);
    if (request->key.data) {
        store_keyed(placement, route, message, request, origin, NULL);
        return;
    }
    if (origin.seq)
        writes_drained(&placement->writes, route->id, origin);
    if (request->group.data) {
        placement->engine->last_id += request->group_size;
        writes_member(&placement->writes, route->id, message, request, route->config);
        free(message);
    } else if (origin.seq) {
        store_plain(placement, route, message);
    } else {
        place_plain(placement, route, message);
    }
}

void placement_refuse(struct placement *placement, struct route *route, struct message *message,
                      struct outbox_position origin, const char *reason)
{
    enrol(placement, message);
    route->metrics->received++;
    if (!origin.seq) {
        message->due_ms = message->received_ms;
    } else if (message->key.data) {
        store_keyed(placement, route, message, &(struct request){.key = message->key}, origin,
                    reason);
        return;
    } else {
        writes_drained(&placement->writes, route->id, origin);
    }
    fail(placement, route, message, reason);
}

void placement_keep_stray(struct placement *placement, struct message *message, const char *reason)
{
    enrol(placement, message);
    message->due_ms = message->received_ms;
    writes_failure(&placement->writes, 0, message, reason);
    log_warning("a message of no known route is kept in the failed list: %s", reason);
    free(message);
}

void placement_unbundle(struct placement *placement, struct route *route, struct bundle *bundle)
{
    placement->writes.may_repeat = true;
    writes_bundle_returned(&placement->writes, bundle->id);
    for (struct message view; bundle_next(bundle, &view);) {
        struct message *message = message_copy(&view);
        count(placement, message);
        if (purges_match(placement->engine->purges, route, message))
            fail(placement, route, message, PURGED_REASON);
        else
            place_plain(placement, route, message);
    }
}

void placement_write_anyway(struct placement *placement)
{
    placement->count++;
    writes_bundle_returned(&placement->writes, 0);
}

static void offer(struct engine *engine, struct message *message)
{
    route_offer(engine_route(engine, (int)message->tag), message);
}

/* Returns whether any was set aside. */
static bool offer_keyed(struct placement *placement, const struct job *job)
{
    struct engine *engine = placement->engine;
    struct message_list *keyed = &placement->keyed;
    bool set_aside = false;
    struct keyed_report report;
    for (struct answer answer = writes_keyed_answer(job); writes_next_keyed(&answer, &report);) {
        struct route *route = engine_route(engine, report.route);
        /* One that is withdrawn may be among these, and must be offered before it is forgotten. */
        int64_t stored_below = report.position.id + (report.outcome == KEYED_WITHDRAWN);
        while (keyed->first && keyed->first->id < stored_below)
            offer(engine, message_list_take(keyed));
        if (report.outcome == KEYED_WITHDRAWN) {
            window_forget(&route->window, report.position);
            route->metrics->withdrawn++;
            continue;
        }
        struct message *message = message_list_take(keyed);
        if (report.outcome == KEYED_FAILED)
            route_report_failure(route, message, report.reason);
        set_aside |= report.outcome == KEYED_ASIDE;
        free(message);
    }
    while (keyed->first)
        offer(engine, message_list_take(keyed));
    return set_aside;
}

static void offer_released(struct engine *engine, const struct job *job)
{
    int id;
    struct message view;
    struct answer answer = writes_released_answer(job);
    while (writes_next_released(&answer, &id, &view)) {
        struct route *route = engine_route(engine, id);
        if (!view.id)
            route->metrics->failed++;
        else if (view.body.data)
            route_offer(route, message_copy(&view));
        else
            route_rewind(route, message_position(&view));
    }
}

static void finish(struct placement *placement, bool set_aside)
{
    placement_done *done = placement->done;
    void *owner = placement->owner;
    placement_free(placement);
    done(owner, set_aside);
}

static void on_committed(void *owner, const struct job *job)
{
    struct placement *placement = owner;
    struct engine *engine = placement->engine;
    for (struct message *message; (message = message_list_take(&placement->plain));) {
        struct route *route = engine_route(engine, (int)message->tag);
        if (route->config->plugin)
            feed_notice(engine->feed, route, message);
        route_offer(route, message);
    }
    offer_released(engine, job);
    finish(placement, offer_keyed(placement, job));
}

static void write_out(struct placement *placement)
{
    if (placement_is_empty(placement)) {
        finish(placement, false);
        return;
    }
    struct job *job = job_new(on_committed, placement);
    writes_submit(&placement->writes, job, clock_wall_ms());
    store_submit(placement->engine->store, job);
}

static void on_shipped(void *owner, struct shipment *shipment, bool taken)
{
    struct placement *placement = owner;
    if (taken)
        writes_bundle(&placement->writes, shipment->route->id, shipment->id, shipment->returns_ms,
                      &shipment->members);
    placement->writes.may_repeat |= !taken;
    while (!taken && shipment->members.first)
        store_plain(placement, shipment->route, message_list_take(&shipment->members));
    LIST_REMOVE(shipment, of_owner);
    shipment_free(shipment);
    if (LIST_EMPTY(&placement->shipments))
        write_out(placement);
}

void placement_commit(struct placement *placement)
{
    struct shipment *shipment;
    LIST_FOREACH (shipment, &placement->shipments, of_owner)
        tiers_send(placement->engine->tiers, shipment, on_shipped, placement);
    if (LIST_EMPTY(&placement->shipments))
        write_out(placement);
}
