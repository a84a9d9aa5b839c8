#include "stages/watch.h"

#include "runtime/clock.h"
#include "runtime/log.h"
#include "stages/feed.h"
#include "stages/outbox.h"
#include "stages/purges.h"

enum {
    POLL_MS = 90
};

struct watch {
    struct engine *engine;
    bool polling;
    int64_t polled_ms;
    char *snapshot;
    int64_t version;
    bool reading;
    bool register_wanted;
    bool registering;
};

static void read_control(struct watch *watch);

static void apply_row(struct engine *engine, const struct route_row *row)
{
    if (!engine_route(engine, row->id) && !row->retired)
        engine_add_route(engine, row->id, row->name);
    struct route *route = engine_route(engine, row->id);
    if (!route)
        return;
    if (route->paused != row->paused)
        log_info("route %s is %s", route->name, row->paused ? "paused" : "resumed");
    route->paused = row->paused;
    route->retired = row->retired;
    engine->has_lanes |= row->has_lane;
}

static void on_control(void *owner, const struct job *job)
{
    struct watch *watch = owner;
    struct engine *engine = watch->engine;
    struct route_row row;
    watch->reading = watch->registering = false;
    for (struct answer answer = control_routes_answer(job); control_next_route(&answer, &row);)
        apply_row(engine, &row);
    purges_load(engine->purges, job);
    engine_reconcile(engine);
    feed_scan(engine->feed);
    if (watch->register_wanted)
        read_control(watch);
}

static void read_control(struct watch *watch)
{
    struct engine *engine = watch->engine;
    struct job *job = job_new(on_control, watch);
    if (watch->register_wanted)
        control_register(job, engine->config);
    control_read(job, engine->last_id);
    watch->registering = watch->register_wanted;
    watch->register_wanted = false;
    watch->reading = true;
    store_submit(engine->store, job);
}

static void on_news(void *owner, const struct job *job)
{
    struct watch *watch = owner;
    struct news news = control_news(job);
    watch->polling = false;
    free(watch->snapshot);
    watch->snapshot = xstrdup(news.snapshot);
    int id;
    int64_t txid;
    while (control_next_outbox(&news, &id, &txid)) {
        struct route *route = engine_route(watch->engine, id);
        if (route && route->outbox)
            outbox_notice(route->outbox, txid);
    }
    if (news.version != watch->version && !watch->reading) {
        watch->version = news.version;
        read_control(watch);
    }
}

struct watch *watch_new(struct engine *engine)
{
    struct watch *watch = xmalloc(sizeof *watch);
    *watch = (struct watch){.engine = engine};
    watch_register(watch);
    return watch;
}

void watch_free(struct watch *watch)
{
    free(watch->snapshot);
    free(watch);
}

void watch_tick(struct watch *watch)
{
    int64_t now_ms = clock_monotonic_ms();
    if (watch->polling || now_ms - watch->polled_ms < POLL_MS)
        return;
    struct job *job = job_new(on_news, watch);
    control_poll(job, watch->snapshot);
    watch->polling = true;
    watch->polled_ms = now_ms;
    store_submit(watch->engine->store, job);
}

void watch_register(struct watch *watch)
{
    watch->register_wanted = true;
    if (!watch->reading)
        read_control(watch);
}

bool watch_is_current(const struct watch *watch)
{
    return !watch->register_wanted && !watch->registering;
}
