#include "stages/engine.h"

#include <sys/param.h>

#include "runtime/clock.h"
#include "runtime/config.h"
#include "runtime/log.h"
#include "runtime/timer.h"
#include "stages/backstop.h"
#include "stages/chores.h"
#include "stages/counter.h"
#include "stages/feed.h"
#include "stages/nodes.h"
#include "stages/publishers.h"
#include "stages/purges.h"
#include "stages/returns.h"
#include "stages/route.h"
#include "stages/stamp.h"
#include "stages/tiers.h"
#include "stages/watch.h"

enum {
    /* Also the longest that a step of the wall clock goes unnoticed. */
    TICK_MS = 50
};

void engine_log_closure(const char *what, const char *name, const struct closure *closure)
{
    if (!closure->whole_link)
        log_warning("%s %s: %s", what, name, closure->why.text);
}

static void on_consumer_up(void *owner)
{
    struct engine *engine = owner;
    log_info("consuming from the broker at %s", link_node(engine->consumer)->label);
}

void engine_on_link_down(void *owner, const struct closure *closure, bool was_up)
{
    struct engine *engine = owner;
    engine->metrics->broker_disconnects += was_up;
    if (was_up)
        log_warning("lost the broker at %s", closure->why.text);
    else
        log_warning("cannot connect to the broker at %s", closure->why.text);
}

static const struct link_handlers consumer_handlers = {.on_up = on_consumer_up,
                                                       .on_down = engine_on_link_down};

static void report(struct engine *engine)
{
    struct metrics *metrics = engine->metrics;
    size_t ready_routes = 0;
    for (size_t i = 0; i < engine->route_count; i++)
        ready_routes += route_is_ready(engine->routes[i]);
    metrics->consumer_connected =
        ready_routes == engine->config->route_count && returns_are_ready(engine->returns);
    metrics->publisher_connected =
        publishers_are_up(engine->publishers) && tiers_are_ready(engine->tiers);
    metrics->publisher_blocked = publishers_are_blocked(engine->publishers);
    metrics->store_failing = store_is_failing(engine->store);
}

static void on_tick(void *owner)
{
    struct engine *engine = owner;
    timer_within_ms(engine->tick, TICK_MS);
    if (clock_monotonic_ms() - engine->scanned_ms >= engine->config->scan_interval_ms)
        engine_scan(engine);
    watch_tick(engine->watch);
    for (size_t i = 0; i < engine->route_count; i++)
        route_tick(engine->routes[i]);
    tiers_tick(engine->tiers);
    nodes_tick(engine->nodes);
    feed_wake(engine->feed);
    backstop_tick(engine->backstop);
    report(engine);
    if (engine->stopping || !watch_is_current(engine->watch))
        return;
    chores_tick(engine->chores);
    counter_tick(engine->counter);
}

struct engine *engine_new(struct event_base *base, struct config *config, struct metrics *metrics,
                          struct store *store, struct term term)
{
    struct engine *engine = xmalloc(sizeof *engine);
    *engine = (struct engine){.base = base,
                              .config = config_retain(config),
                              .metrics = metrics,
                              .store = store,
                              .term = term,
                              .last_id = term.id_base,
                              .scanned_ms = clock_monotonic_ms()};
    engine->tick = timer_new(base, on_tick, engine);
    engine->consumer = link_new(base, config, ANY_NODE, "intake", &consumer_handlers, engine);
    link_gather_reads(engine->consumer);
    engine->publishers = publishers_new(engine);
    engine->purges = purges_new(engine);
    engine->tiers = tiers_new(engine);
    engine->returns = returns_new(engine, false);
    engine->lane_returns = returns_new(engine, true);
    engine->stamp = stamp_new(engine);
    engine->nodes = nodes_new(engine);
    engine->feed = feed_new(engine);
    engine->backstop = backstop_new(engine);
    engine->chores = chores_new(engine);
    engine->counter = counter_new(engine);
    engine->watch = watch_new(engine);
    metrics->scans++;
    timer_within_ms(engine->tick, TICK_MS);
    return engine;
}

void engine_free(struct engine *engine)
{
    watch_free(engine->watch);
    counter_free(engine->counter);
    chores_free(engine->chores);
    backstop_free(engine->backstop);
    feed_free(engine->feed);
    nodes_free(engine->nodes);
    stamp_free(engine->stamp);
    tiers_free(engine->tiers);
    returns_free(engine->returns);
    returns_free(engine->lane_returns);
    purges_free(engine->purges);
    for (size_t i = 0; i < engine->route_count; i++)
        route_free(engine->routes[i]);
    free(engine->routes);
    link_free(engine->consumer);
    publishers_free(engine->publishers);
    timer_free(engine->tick);
    config_release(engine->config);
    struct metrics *metrics = engine->metrics;
    metrics->consumer_connected = metrics->publisher_connected = false;
    metrics->publisher_blocked = metrics->store_failing = false;
    free(engine);
}

void engine_reconcile(struct engine *engine)
{
    for (size_t i = 0; i < engine->route_count; i++)
        route_reconcile(engine->routes[i]);
    returns_reconcile(engine->returns);
    returns_reconcile(engine->lane_returns);
    nodes_reconcile(engine->nodes);
}

static void declare_again(struct engine *engine)
{
    returns_declare(engine->returns);
    returns_declare(engine->lane_returns);
    tiers_declare(engine->tiers);
    stamp_check(engine->stamp);
    for (size_t i = 0; i < engine->route_count; i++)
        route_declare(engine->routes[i]);
}

void engine_reload(struct engine *engine, struct config *config)
{
    config_release(engine->config);
    engine->config = config_retain(config);
    watch_register(engine->watch);
    if (engine->route_count)
        engine_reconcile(engine);
    declare_again(engine);
    feed_scan(engine->feed);
    report(engine);
}

/* Declaring again mends an exchange or a binding that someone has deleted, which nothing reports.
 */
void engine_scan(struct engine *engine)
{
    log_debug("scanning");
    engine->scanned_ms = clock_monotonic_ms();
    engine->metrics->scans++;
    declare_again(engine);
    feed_scan(engine->feed);
}

int64_t engine_cut_off_ms(const struct engine *engine)
{
    return MAX(link_silence_ms(engine->consumer),
               link_silence_ms(publishers_own(engine->publishers)));
}

bool engine_drain(struct engine *engine)
{
    if (!engine->stopping) {
        engine->stopping = true;
        engine_reconcile(engine);
    }
    bool quiet = returns_are_quiet(engine->returns) && returns_are_quiet(engine->lane_returns) &&
                 feed_is_quiet(engine->feed) && nodes_are_quiet(engine->nodes) &&
                 backstop_is_quiet(engine->backstop);
    for (size_t i = 0; i < engine->route_count; i++)
        quiet &= route_is_quiet(engine->routes[i]);
    if (!quiet)
        return false;
    bool closed = link_close(engine->consumer);
    closed &= publishers_close(engine->publishers);
    closed &= nodes_close(engine->nodes);
    closed &= backstop_close(engine->backstop);
    return closed;
}

void engine_add_route(struct engine *engine, int id, const char *name)
{
    engine->routes = xreallocarray(engine->routes, engine->route_count + 1, sizeof(struct route *));
    size_t place = engine->route_count++;
    for (; place > 0 && engine->routes[place - 1]->id > id; place--)
        engine->routes[place] = engine->routes[place - 1];
    engine->routes[place] = route_new(engine, id, name);
}

static int compare_id(const void *id, const void *route)
{
    return *(const int *)id - (*(struct route *const *)route)->id;
}

struct route *engine_route(const struct engine *engine, int id)
{
    if (engine->route_count == 0)
        return NULL;
    struct route **found =
        bsearch(&id, engine->routes, engine->route_count, sizeof(struct route *), compare_id);
    return found ? *found : NULL;
}

struct route *engine_route_named(const struct engine *engine, struct bytes name)
{
    for (size_t i = 0; i < engine->route_count; i++)
        if (bytes_are(name, engine->routes[i]->name))
            return engine->routes[i];
    return NULL;
}
