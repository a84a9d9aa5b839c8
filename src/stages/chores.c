#include "stages/chores.h"

#include <inttypes.h>
#include <sys/param.h>

#include "core/units.h"
#include "runtime/clock.h"
#include "runtime/log.h"
#include "stages/marks.h"
#include "store/upkeep.h"

#define ROUND_MS SECOND_MS
#define PRUNE_MS HOUR_MS

struct chores {
    struct engine *engine;
    bool working;
    int64_t next_round_ms;
    int64_t started_ms;
    int64_t pruned_ms;
    int64_t round_wall_ms;
    int64_t forgotten_ms;
};

/* A group fails only when the intake has been read past its time-out: the rest may be waiting
 * there. */
static bool note_expired_groups(struct chores *chores, const struct job *job)
{
    bool more = false;
    int id;
    int64_t failed;
    int64_t next_ms;
    for (struct answer answer = upkeep_groups_answer(job);
         upkeep_next_route(&answer, &id, &failed, &next_ms);) {
        struct route *route = engine_route(chores->engine, id);
        route->groups_expired_ms = next_ms ? next_ms : chores->round_wall_ms;
        route->metrics->failed += (uint64_t)failed;
        if (failed)
            log_warning("route %s: %" PRId64 " members of incomplete groups failed", route->name,
                        failed);
        if (next_ms > route->read_through_ms)
            marks_want(route->marks, chores->round_wall_ms);
        more |= next_ms && next_ms <= route->read_through_ms;
    }
    return more;
}

static void on_round(void *owner, const struct job *job)
{
    struct chores *chores = owner;
    chores->working = false;
    if (job->refused)
        return;
    chores->forgotten_ms = upkeep_forgotten_through(job);
    if (note_expired_groups(chores, job) || chores->forgotten_ms < chores->round_wall_ms)
        chores->next_round_ms = 0;
    if (upkeep_missing(job))
        log_error("%" PRId64
                  " messages are a day overdue from the tiers, and are no longer counted; "
                  "was a tier or a lane purged or deleted?",
                  upkeep_missing(job));
}

static void add_expiring_groups(struct chores *chores, struct job *job)
{
    struct engine *engine = chores->engine;
    struct rows routes = {0};
    for (size_t i = 0; i < engine->route_count; i++) {
        const struct route *route = engine->routes[i];
        if (route->running)
            upkeep_add_route(&routes, route->id,
                             MIN(route->groups_expired_ms, chores->round_wall_ms),
                             route->read_through_ms);
    }
    upkeep_expire_groups(job, &routes, chores->round_wall_ms);
}

/* A rule outlives whatever the sprint had read ahead when it was made. Bundles count as overdue
 * only when this daemon has been there for a day to receive them. */
static void add_pruning(struct chores *chores, struct job *job, int64_t now_ms)
{
    int64_t rule_age_ms = DAY_MS + 2 * chores->engine->config->scan_interval_ms;
    bool settled_in = now_ms - chores->started_ms > DAY_MS;
    upkeep_prune(job, rule_age_ms, settled_in ? chores->round_wall_ms - DAY_MS : 0);
    chores->pruned_ms = now_ms;
    /* Starting over finds what was locked or uncommitted when its turn came. */
    chores->forgotten_ms = 0;
}

static void add_report(struct engine *engine, struct job *job)
{
    json_t *status = metrics_status(engine->metrics);
    char *text = allocated(json_dumps(status, JSON_COMPACT | JSON_ENSURE_ASCII));
    upkeep_report(job, text);
    free(text);
    json_decref(status);
}

struct chores *chores_new(struct engine *engine)
{
    struct chores *chores = xmalloc(sizeof *chores);
    int64_t now_ms = clock_monotonic_ms();
    *chores = (struct chores){.engine = engine, .started_ms = now_ms, .pruned_ms = now_ms};
    return chores;
}

void chores_free(struct chores *chores)
{
    free(chores);
}

void chores_tick(struct chores *chores)
{
    int64_t now_ms = clock_monotonic_ms();
    if (chores->working || now_ms < chores->next_round_ms)
        return;
    chores->working = true;
    chores->next_round_ms = now_ms + ROUND_MS;
    chores->round_wall_ms = clock_wall_ms();
    struct job *job = job_new(on_round, chores);
    job->once = true;
    if (now_ms - chores->pruned_ms >= PRUNE_MS)
        add_pruning(chores, job, now_ms);
    upkeep_forget(job, MIN(chores->forgotten_ms, chores->round_wall_ms), chores->round_wall_ms);
    add_expiring_groups(chores, job);
    add_report(chores->engine, job);
    store_submit(chores->engine->store, job);
}
