/* A bundle that the broker does not take, for whatever reason, has its members stored instead. If it
 * did arrive after all, they are recognised by their ids when it returns. */
#include "stages/placement.h"

#include "core/batch.h"
#include "core/place.h"
#include "core/properties.h"
#include "core/units.h"
#include "runtime/clock.h"
#include "runtime/log.h"
#include "stages/feed.h"
#include "stages/purges.h"
#include "stages/tiers.h"

#define PLACEMENT_BYTES (2 * MEGABYTE)
#define ALL_PLACEMENTS_BYTES (8 * MEGABYTE)

static const struct outbox_position from_broker;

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
    *placement =
        (struct placement){.engine = engine, .done = done, .owner = owner, .now_ms = clock_wall_ms()};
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
    writes_failure(&placement->writes, route ? route->id : 0, message, reason);
    if (route)
        route->metrics->failed++;
    free(message);
}

void placement_refuse(struct placement *placement, struct route *route, struct message *message,
                      const char *reason)
{
    enrol(placement, message);
    if (!message->due_ms)
        message->due_ms = message->received_ms;
    log_warning("route %s: message %s failed: %s", route ? route->name : "(none)",
                message_name(placement->engine->term.tag, message).text, reason);
    fail(placement, route, message, reason);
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
    if (place.kind == PLACE_STORE || !route->running || !tiers_have_room(engine->tiers)) {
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
                        const struct request *request, struct outbox_position origin)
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
                 route->config->key_memory_ms);
    message_list_append(&placement->keyed, message);
}

/* What comes from the outbox is in PostgreSQL already, so it stays there and can be listed. */
static void accept_message(struct placement *placement, struct route *route, struct message *message,
                   const struct request *request, struct outbox_position origin)
{
    enrol(placement, message);
    route->metrics->received++;
    message->due_ms = request->due_ms;
    message->fire_ms = place_fire_ms(route->config, message->due_ms);
    if (request->key.data) {
        store_keyed(placement, route, message, request, origin);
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

static bool read_request(const struct route *route, const struct message *message, bool given,
                         struct request *request, struct error *error)
{
    return request_read(message, given, route->config, route->engine->config->max_delay_ms, request,
                        error);
}

/* The broker vouches only for the batch's own user_id. */
static bool check_records(const struct route *route, const struct message *batch,
                          struct message_list *records, struct error *error)
{
    struct bytes user = properties_get(batch->properties, PROPERTY_USER_ID);
    struct request request;
    size_t number = 1;
    for (struct message *record = records->first; record; record = record->next, number++) {
        struct bytes claimed = properties_get(record->properties, PROPERTY_USER_ID);
        record->received_ms = batch->received_ms;
        if (claimed.data && !bytes_equal(claimed, user))
            return error_set(error, "batch record %zu: user_id differs from the batch's", number);
        if (!read_request(route, record, false, &request, error))
            return error_set(error, "batch record %zu: %s", number, error->text);
    }
    return true;
}

static void admit_one(struct placement *placement, struct route *route, struct message *message)
{
    struct request request;
    struct error error;
    if (read_request(route, message, false, &request, &error)) {
        accept_message(placement, route, message, &request, from_broker);
        return;
    }
    route->metrics->received++;
    placement_refuse(placement, route, message, error.text);
}

void placement_admit(struct placement *placement, struct route *route, struct message *message)
{
    /* A merged batch that a consumer rejects is retried as it is. */
    if (route->config->backoff.count ||
        !batch_has_type(properties_get(message->properties, PROPERTY_CONTENT_TYPE))) {
        admit_one(placement, route, message);
        return;
    }
    struct message_list records = {0};
    struct error error;
    if (batch_split(message, &records, &error) && check_records(route, message, &records, &error)) {
        while (records.first)
            admit_one(placement, route, message_list_take(&records));
        free(message);
        return;
    }
    message_list_clear(&records);
    route->metrics->received++;
    placement_refuse(placement, route, message, error.text);
}

void placement_drain(struct placement *placement, struct route *route, const struct outbox_row *row,
                     const char *objection)
{
    struct message *message = message_copy(&row->view);
    struct request request = {.due_ms = message->due_ms,
                              .action = ACTION_REPLACE,
                              .key = message->key,
                              .recheck_ms = message->recheck_ms};
    struct error error;
    if (!objection && (row->as_it_is || read_request(route, message, true, &request, &error))) {
        accept_message(placement, route, message, &request, row->position);
        return;
    }
    route->metrics->received++;
    writes_drained(&placement->writes, route->id, row->position);
    placement_refuse(placement, route, message, objection ? objection : error.text);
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
    enum keyed_outcome outcome;
    int id;
    struct position position;
    struct answer answer = writes_keyed_answer(job);
    while (writes_next_keyed(&answer, &outcome, &id, &position)) {
        if (outcome == KEYED_WITHDRAWN) {
            /* It may be an earlier one of these, which must be offered before it is forgotten. */
            while (keyed->first && keyed->first->id <= position.id)
                offer(engine, message_list_take(keyed));
            struct route *route = engine_route(engine, id);
            window_forget(&route->window, position);
            route->metrics->withdrawn++;
            continue;
        }
        set_aside |= outcome == KEYED_ASIDE;
        while (keyed->first->id < position.id)
            offer(engine, message_list_take(keyed));
        free(message_list_take(keyed));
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
