/* One route and its stages. A route that leaves the file stops, but stays until the engine goes. */
#ifndef DELAYD_STAGES_ROUTE_H
#define DELAYD_STAGES_ROUTE_H

#include "core/outgoing.h"
#include "core/window.h"
#include "stages/engine.h"

/* What the stages keep in a message's `flags`. */
enum {
    FLAG_OWN = 1 << 0,       /* a mark or a ping, not a producer's message */
    FLAG_NO_CREDIT = 1 << 1, /* it may have overtaken a mark */
    FLAG_CLAIMED = 1 << 2,
    FLAG_ALONE = 1 << 3, /* suspected of closing the channel */
    FLAG_RETURNED = 1 << 4,
    FLAG_LOCKED = 1 << 5, /* the store could not get at its row */
    FLAG_GONE = 1 << 6,
    FLAG_REDELIVERED = 1 << 7
};

struct route {
    struct engine *engine;
    int id;
    char *name;
    /* The last that the file gave it, or the defaults if it has not been in the file. */
    const struct route_config *config;
    struct config *config_owner;
    bool running; /* in the file, and the daemon is not stopping */
    bool paused;
    bool retired;
    struct route_metrics *metrics;
    struct route_metrics unlisted_metrics; /* once it is retired */

    /* All that the broker had confirmed to its intake by this time is committed. */
    int64_t read_through_ms;
    int64_t groups_expired_ms;
    int64_t lane_slot_ms;   /* of the lane that was last used */
    int64_t lane_ticked_ms; /* the start of the last slot there that has its tick */
    struct window window;

    /* NULL until it first runs. */
    struct intake *intake;
    struct marks *marks;
    struct outbox *outbox;
    struct sprint *sprint;
    struct dispatch *dispatch;
    struct delivery *delivery;
    struct settle *settle;
};

struct route *route_new(struct engine *engine, int id, const char *name);
void route_free(struct route *route);
void route_reconcile(struct route *route);
void route_declare(struct route *route);
void route_tick(struct route *route);

/* Consuming its intake. */
bool route_is_ready(const struct route *route);

/* Stopped, with nothing left in flight. */
bool route_is_quiet(const struct route *route);

/* Takes over a message whose row has just been committed. */
void route_offer(struct route *route, struct message *message);

/* Frees a message that was taken from the window. */
void route_release(struct route *route, struct message *message);

/* Rows have been committed from `position` on that were not offered. */
void route_rewind(struct route *route, struct position position);

/* Counts and logs a message that is going to the failed list. */
void route_report_failure(struct route *route, const struct message *message, const char *reason);

/* How its messages are sent over `link`. */
struct sender route_sender(const struct route *route, const struct link *link);

#endif
