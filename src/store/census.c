#include "store/census.h"

/* One count for each route lets the large tables be read by index alone, and without grouping. */
static const char sql[] =
    "WITH routes AS (SELECT id FROM route UNION ALL SELECT 0),"
    " bundles AS (SELECT route AS id, sum(count) AS total FROM bundle GROUP BY route),"
    " members AS (SELECT route AS id, count(*) AS total FROM member GROUP BY route),"
    " plugin AS (SELECT route AS id, count(*) AS total FROM fed GROUP BY route)"
    " SELECT id,"
    "  (SELECT count(*) FROM outbox WHERE route = routes.id),"
    "  bundles.total,"
    "  (SELECT count(*) FROM message WHERE route = routes.id) + coalesce(members.total, 0),"
    "  plugin.total,"
    "  (SELECT count(*) FROM failure WHERE route = routes.id)"
    " FROM routes LEFT JOIN bundles USING (id) LEFT JOIN members USING (id)"
    " LEFT JOIN plugin USING (id)";

bool census_take(PGconn *connection, struct headcount **counts, size_t *count, struct error *error)
{
    PGresult *result = session_query(connection, sql, 0, NULL, error);
    if (!result)
        return false;
    *count = (size_t)PQntuples(result);
    *counts = xcalloc(*count, sizeof **counts);
    for (int row = 0; row < PQntuples(result); row++) {
        int64_t values[6];
        for (int column = 0; column < (int)COUNT_OF(values); column++)
            values[column] = strtoll(PQgetvalue(result, row, column), NULL, 10);
        (*counts)[row] = (struct headcount){(int)values[0], values[1], values[2],
                                            values[3],      values[4], values[5]};
    }
    PQclear(result);
    return true;
}

struct headcount census_of(const struct headcount *counts, size_t count, int route)
{
    for (size_t i = 0; i < count; i++)
        if (counts[i].route == route)
            return counts[i];
    return (struct headcount){.route = route};
}
