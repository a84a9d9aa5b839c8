/* Counts every route's messages. This reads whole indexes and blocks, so it has its own connection.
 */
#ifndef DELAYD_STORE_CENSUS_H
#define DELAYD_STORE_CENSUS_H

#include "store/session.h"

struct headcount {
    int route; /* 0 for failures that belong to none */
    int64_t outbox;
    int64_t tiers;
    int64_t store;
    int64_t plugin;
    int64_t failed;
};

/* The caller frees `*counts`, which has every route that holds anything. */
bool census_take(PGconn *connection, struct headcount **counts, size_t *count, struct error *error);

/* A route's entry; all zeros if it has none. */
struct headcount census_of(const struct headcount *counts, size_t count, int route);

#endif
