/* Routes, what they hold, and the daemon that runs them. */
#ifndef DELAYD_STORE_ADMIN_ROUTES_H
#define DELAYD_STORE_ADMIN_ROUTES_H

#include <jansson.h>

#include "store/admin_query.h"
#include "store/census.h"

enum {
    /* Stands for failures that belong to no known route. */
    ADMIN_NO_ROUTE = 0
};

enum admin_route_state {
    ADMIN_ROUTE_CONFIGURED,
    ADMIN_ROUTE_REMOVED,
    ADMIN_ROUTE_RETIRED
};

struct admin_route {
    int64_t id;
    const char *name;   /* NULL for ADMIN_NO_ROUTE */
    const char *intake; /* NULL until a daemon has run the route */
    enum admin_route_state state;
    bool paused;

    /* Once admin_count_routes() has run. */
    struct headcount counts;
    int64_t overdue_ms; /* the age of the first in line; 0 if its turn has not come */
};

/* By name, with ADMIN_NO_ROUTE last. All zeros is none. */
struct admin_routes {
    struct admin_route *items;
    size_t count;
    PGresult *result;
};

bool admin_load_routes(struct admin *admin, struct admin_routes *routes, struct error *error);
void admin_free_routes(struct admin_routes *routes);

/* In any letter case. NULL if there is none. */
struct admin_route *admin_find_route(const struct admin_routes *routes, struct bytes name);

bool admin_count_routes(struct admin *admin, struct admin_route *routes, size_t count,
                        int64_t now_ms, struct error *error);

/* Only the tiers, which is quicker. */
bool admin_count_tiered(struct admin *admin, const struct admin_route *routes, size_t count,
                        int64_t *tiered, struct error *error);

/* An object of what each broker node's plugin holds, which the caller releases. NULL on error. */
json_t *admin_plugin_loads(struct admin *admin, struct error *error);

/* All that is counted but the failed. */
int64_t admin_pending(const struct headcount *counts);

bool admin_set_paused(struct admin *admin, int64_t route, bool paused, struct error *error);
bool admin_set_retired(struct admin *admin, int64_t route, struct error *error);

/* The slot lengths that a route's priority lane has had, which name its queues. */
bool admin_lane_slots(struct admin *admin, int64_t route, struct durations *slots,
                      struct error *error);

struct admin_daemon {
    bool active;
    json_t *report; /* the last active daemon's status, or NULL; the caller releases it */
    int64_t report_age_ms;
};

bool admin_read_daemon(struct admin *admin, struct admin_daemon *daemon, struct error *error);

/* Cancels a key, or reschedules it if `due_ms` is given. `taken` is the SQL function's answer. */
bool admin_take_key(struct admin *admin, const char *route, const char *key, const int64_t *due_ms,
                    bool *taken, struct error *error);

/* The latest due time; 0 if nothing is pending. */
bool admin_last_due(struct admin *admin, int64_t route, int64_t *due_ms, struct error *error);

/* Messages that fall due close together. */
struct admin_slice {
    int64_t first_ms;
    int64_t last_ms;
    int64_t count;
};

struct admin_slicing {
    int64_t now_ms;   /* all before this is one slice */
    int64_t end_ms;   /* and so is all from here on */
    int64_t width_ms; /* the others lie between multiples of this */
};

/* A route's slices that are not empty, in order. The caller frees them. */
bool admin_slice_route(struct admin *admin, int64_t route, struct admin_slicing slicing,
                       struct admin_slice **slices, size_t *count, struct error *error);

#endif
