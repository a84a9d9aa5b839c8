/* The daemon's figures. The stages write them; a scrape only reads this memory. */
#ifndef DELAYD_RUNTIME_METRICS_H
#define DELAYD_RUNTIME_METRICS_H

#include <jansson.h>

#include "core/buffer.h"
#include "core/error.h"
#include "core/settings.h"

enum role {
    ROLE_CONNECTING, /* PostgreSQL is away */
    ROLE_STANDBY,
    ROLE_ACTIVE,
    ROLE_STOPPING
};

enum holder {
    HOLDER_INTAKE,
    HOLDER_OUTBOX,
    HOLDER_TIERS, /* the priority lane too */
    HOLDER_STORE, /* incomplete groups too */
    HOLDER_PLUGIN,
    HOLDER_FAILED,
    HOLDER_COUNT
};

/* Why a route's due messages are not leaving. */
enum wait {
    WAIT_NONE,
    WAIT_REMOVED, /* not in the configuration */
    WAIT_PAUSED,
    WAIT_BROKER_AWAY,
    WAIT_BROKER_BLOCKED, /* a memory or disk alarm */
    WAIT_TARGET_MISSING,
    WAIT_TARGET_REFUSED, /* no permission */
    WAIT_RATE,
    WAIT_INTAKE_BEHIND,
    WAIT_STORE,
    WAIT_CONFIRMS, /* sending as fast as the broker confirms */
    WAIT_COUNT
};

enum {
    LATENESS_BUCKETS = 16
};

struct route_metrics {
    struct route_metrics *next;
    char *name;
    int64_t held[HOLDER_COUNT];
    uint64_t received;
    uint64_t delivered; /* by the sprint */
    uint64_t fed;
    uint64_t backstopped;
    uint64_t retried;
    uint64_t failed;
    uint64_t dropped;   /* unroutable, on a route that asks for that */
    uint64_t withdrawn; /* cancelled, done or replaced, other than by a SQL function */
    uint64_t lateness_buckets[LATENESS_BUCKETS];
    uint64_t lateness_sum_us;
    int64_t oldest_overdue_ms; /* an age; 0 if nothing is overdue */
    int64_t intake_behind_ms;
    int64_t sprint_bytes;
    enum wait wait;
};

struct node_metrics {
    char label[280];
    int64_t load;
    int64_t lag_ms;
    bool healthy;
};

struct metrics {
    enum role role;
    int64_t started_ms;
    bool consumer_connected;
    bool publisher_connected;
    bool publisher_blocked;
    bool store_failing; /* connected, but a statement keeps being refused */
    uint64_t broker_disconnects;
    uint64_t store_disconnects;
    uint64_t scans;
    uint64_t loop_stalls;
    int64_t longest_stall_ms;
    uint64_t reloads;
    bool reload_failed;
    struct error reload_error;
    int64_t plugin_capacity;
    struct node_metrics nodes[MAX_NODES];
    size_t node_count; /* 0 if no route uses the plugin */
    struct route_metrics *routes;
};

void metrics_free(struct metrics *metrics);

/* Finds or adds a route. The pointer is valid until it is forgotten or the metrics are freed. */
struct route_metrics *metrics_route(struct metrics *metrics, const char *name);
void metrics_forget_route(struct metrics *metrics, struct route_metrics *route);
void metrics_observe_lateness(struct route_metrics *route, int64_t lateness_us);

const char *role_name(enum role role);
const char *wait_name(enum wait wait);

/* Why the daemon cannot do its job now, or NULL if it can. A standby is ready. */
const char *metrics_unready(const struct metrics *metrics);

/* The Prometheus text format. */
void metrics_render(const struct metrics *metrics, struct buffer *out);

/* What /status serves and the active daemon reports to the store. The caller owns it. */
json_t *metrics_status(const struct metrics *metrics);

#endif
