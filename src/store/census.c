#include "store/census.h"

#include "store/job.h"

/* These tables have no index by route, so each is read once for all routes. */
static const char all_routes_sql[] =
    "SELECT id, tiered, grouped, fed FROM (SELECT id FROM route UNION ALL SELECT 0) routes"
    " LEFT JOIN (SELECT route AS id, sum(count) AS tiered FROM bundle GROUP BY 1) b USING (id)"
    " LEFT JOIN (SELECT route AS id, count(*) AS grouped FROM member GROUP BY 1) m USING (id)"
    " LEFT JOIN (SELECT route AS id, count(*) AS fed FROM fed GROUP BY 1) f USING (id)";

/* With the route as a constant, a large one is counted by index alone, in parallel if allowed. */
static const char one_route_sql[] = "SELECT (SELECT count(*) FROM outbox WHERE route = $1"
                                    "  AND " OUTBOX_IS_MESSAGE "),"
                                    " (SELECT count(*) FROM message WHERE route = $1),"
                                    " (SELECT count(*) FROM failure WHERE route = $1)";

static int64_t number_at(const PGresult *result, int row, int column)
{
    return strtoll(PQgetvalue(result, row, column), NULL, 10);
}

bool census_take(PGconn *connection, struct headcount **counts, size_t *count, struct error *error)
{
    PGresult *all = session_query(connection, all_routes_sql, 0, NULL, error);
    bool taken = all != NULL;
    *count = (size_t)PQntuples(all);
    *counts = xcalloc(*count + 1, sizeof **counts);
    for (int row = 0; taken && row < PQntuples(all); row++) {
        const char *route = PQgetvalue(all, row, 0);
        PGresult *one = session_query(connection, one_route_sql, 1, &route, error);
        taken = one != NULL;
        if (taken)
            (*counts)[row] =
                (struct headcount){.route = (int)number_at(all, row, 0),
                                   .outbox = number_at(one, 0, 0),
                                   .tiers = number_at(all, row, 1),
                                   .store = number_at(one, 0, 1) + number_at(all, row, 2),
                                   .plugin = number_at(all, row, 3),
                                   .failed = number_at(one, 0, 2)};
        PQclear(one);
    }
    PQclear(all);
    if (!taken) {
        free(*counts);
        *counts = NULL;
        *count = 0;
    }
    return taken;
}

struct headcount census_of(const struct headcount *counts, size_t count, int route)
{
    for (size_t i = 0; i < count; i++)
        if (counts[i].route == route)
            return counts[i];
    return (struct headcount){.route = route};
}
