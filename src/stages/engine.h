/* The active daemon: every stage, for as long as one connection holds the lock.
 *
 * Nothing here outlives that connection. Whatever was in memory is still in the broker or the
 * store, so losing the lock is handled by freeing the engine, the same way as a crash.
 */
#ifndef DELAYD_STAGES_ENGINE_H
#define DELAYD_STAGES_ENGINE_H

#include "amqp/client.h"
#include "runtime/metrics.h"
#include "store/control.h"
#include "store/store.h"

struct engine {
    struct event_base *base;
    struct config *config;
    struct metrics *metrics;
    struct store *store;
    struct term term;
    int64_t last_id;
    bool stopping;
    struct timer *tick;
    int64_t scanned_ms;

    /* Apart, because an alarm stops the broker reading a publisher, acks included. */
    struct link *consumer;
    struct publishers *publishers;
    size_t unplaced_bytes; /* read from the broker and not yet committed */
    size_t placing_bytes;  /* in placements */
    bool reading_paused;

    struct route **routes; /* in order of id */
    size_t route_count;
    bool has_lanes; /* some route has or has had one */

    struct watch *watch;
    struct purges *purges;
    struct tiers *tiers;
    struct returns *returns;
    struct returns *lane_returns;
    struct stamp *stamp;
    struct nodes *nodes;
    struct feed *feed;
    struct backstop *backstop;
    struct chores *chores;
    struct counter *counter;
};

/* `store` holds the lock, and `term` has just begun on it. Free the store before the engine, so
 * that no job is answered after its owner has gone. */
struct engine *engine_new(struct event_base *base, struct config *config, struct metrics *metrics,
                          struct store *store, struct term term);
void engine_free(struct engine *engine);

/* The new configuration must name the same servers. */
void engine_reload(struct engine *engine, struct config *config);
void engine_scan(struct engine *engine);

/* How long the broker has been out of reach. */
int64_t engine_cut_off_ms(const struct engine *engine);

/* Starts nothing new. Call it again and again: it is true once all that was begun has finished
 * and the broker has said goodbye. */
bool engine_drain(struct engine *engine);

/* The rest is for the stages. */

/* Makes the routes and the stages agree with the configuration. */
void engine_reconcile(struct engine *engine);
void engine_add_route(struct engine *engine, int id, const char *name);

/* NULL if there is none. */
struct route *engine_route(const struct engine *engine, int id);
struct route *engine_route_named(const struct engine *engine, struct bytes name);

static inline int64_t engine_new_id(struct engine *engine)
{
    return ++engine->last_id;
}

/* Logs and counts a link's failure. `owner` is the engine. */
void engine_on_link_down(void *owner, const struct closure *closure, bool was_up);

/* Logs why a channel closed, unless it went with its link, whose own line says more. */
void engine_log_closure(const char *what, const char *name, const struct closure *closure);

#endif
