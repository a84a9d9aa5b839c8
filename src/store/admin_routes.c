#include "store/admin_routes.h"

#include <strings.h>

bool admin_load_routes(struct admin *admin, struct admin_routes *routes, struct error *error)
{
    static const char sql[] =
        "SELECT id, name, intake, array_position('{configured,removed,retired}', state) - 1, paused"
        " FROM route UNION ALL SELECT 0, NULL, NULL, 2, false ORDER BY name";
    routes->result = admin_query(admin, sql, NULL, error);
    if (!routes->result)
        return false;
    routes->count = (size_t)PQntuples(routes->result);
    routes->items = xcalloc(routes->count, sizeof *routes->items);
    for (size_t i = 0; i < routes->count; i++) {
        struct answer cells = {routes->result, (int)i, 0};
        struct admin_route *route = &routes->items[i];
        route->id = answer_number(&cells);
        route->name = admin_optional_text(&cells);
        route->intake = admin_optional_text(&cells);
        route->state = (enum admin_route_state)answer_number(&cells);
        route->paused = answer_number(&cells);
    }
    return true;
}

void admin_free_routes(struct admin_routes *routes)
{
    PQclear(routes->result);
    free(routes->items);
    *routes = (struct admin_routes){0};
}

struct admin_route *admin_find_route(const struct admin_routes *routes, struct bytes name)
{
    for (struct admin_route *route = routes->items; route < routes->items + routes->count; route++)
        if (route->name && strlen(route->name) == name.size &&
            strncasecmp(route->name, (const char *)name.data, name.size) == 0)
            return route;
    return NULL;
}

bool admin_count_routes(struct admin *admin, struct admin_route *routes, size_t count,
                        int64_t now_ms, struct error *error)
{
    static const char overdue[] =
        "SELECT greatest(0,"
        " (SELECT $2 - min(due_ms) FROM outbox WHERE route = $1 AND " OUTBOX_IS_MESSAGE "),"
        " (SELECT $2 - due_ms FROM message WHERE route = $1 AND fire_ms <= $2"
        "  ORDER BY fire_ms, id LIMIT 1))";
    struct headcount *census;
    size_t census_count;
    if (!census_take(admin->connection, &census, &census_count, error))
        return error_set(error, "PostgreSQL: %s", error->text);
    bool counted = true;
    for (struct admin_route *route = routes; counted && route < routes + count; route++) {
        route->counts = census_of(census, census_count, (int)route->id);
        counted =
            admin_ask(admin, overdue, ADMIN_VALUES(admin_number(route->id), admin_number(now_ms)),
                      &route->overdue_ms, error);
    }
    free(census);
    return counted;
}

bool admin_count_tiered(struct admin *admin, const struct admin_route *routes, size_t count,
                        int64_t *tiered, struct error *error)
{
    struct array ids = {0};
    for (size_t i = 0; i < count; i++)
        array_add_number(&ids, routes[i].id);
    bool counted = admin_ask(admin, "SELECT sum(count) FROM bundle WHERE route = ANY ($1)",
                             ADMIN_VALUES(admin_numbers(&ids)), tiered, error);
    buffer_free(&ids.encoded);
    return counted;
}

json_t *admin_plugin_loads(struct admin *admin, struct error *error)
{
    PGresult *result =
        admin_query(admin, "SELECT node, count(*) FROM fed GROUP BY 1 ORDER BY 1", NULL, error);
    if (!result)
        return NULL;
    json_t *loads = allocated(json_object());
    for (int i = 0; i < PQntuples(result); i++) {
        struct answer cells = {result, i, 0};
        const char *node = admin_optional_text(&cells);
        json_object_set_new(loads, node, json_integer(answer_number(&cells)));
    }
    PQclear(result);
    return loads;
}

int64_t admin_pending(const struct headcount *counts)
{
    return counts->outbox + counts->tiers + counts->store + counts->plugin;
}

bool admin_set_paused(struct admin *admin, int64_t route, bool paused, struct error *error)
{
    return admin_ask(admin,
                     "WITH raised AS (" ADMIN_RAISE_VERSION ")"
                     " UPDATE route SET paused = $2 <> 0 WHERE id = $1",
                     ADMIN_VALUES(admin_number(route), admin_number(paused)), NULL, error);
}

bool admin_set_retired(struct admin *admin, int64_t route, struct error *error)
{
    return admin_ask(admin,
                     "WITH raised AS (" ADMIN_RAISE_VERSION ")"
                     " UPDATE route SET state = 'retired', paused = false WHERE id = $1",
                     ADMIN_VALUES(admin_number(route)), NULL, error);
}

bool admin_lane_slots(struct admin *admin, int64_t route, struct durations *slots,
                      struct error *error)
{
    PGresult *result =
        admin_query(admin, "SELECT unnest(lane_slots_ms) FROM route WHERE id = $1 LIMIT $2",
                    ADMIN_VALUES(admin_number(route), admin_number(MAX_DURATIONS)), error);
    if (!result)
        return false;
    slots->count = 0;
    for (struct answer cells = {result, -1, 0}; answer_next(&cells);)
        slots->ms[slots->count++] = answer_number(&cells);
    PQclear(result);
    return true;
}

bool admin_read_daemon(struct admin *admin, struct admin_daemon *daemon, struct error *error)
{
    static const char sql[] =
        "SELECT EXISTS (SELECT FROM lock_holder), status,"
        " greatest(0, extract(epoch FROM clock_timestamp() - reported_at) * 1000)::bigint"
        " FROM installation LEFT JOIN report ON true";
    PGresult *result = admin_query(admin, sql, NULL, error);
    if (!result)
        return false;
    struct answer cells = {result, 0, 0};
    daemon->active = answer_number(&cells);
    const char *status = admin_optional_text(&cells);
    daemon->report = status ? json_loads(status, 0, NULL) : NULL;
    daemon->report_age_ms = answer_number(&cells);
    PQclear(result);
    return true;
}

/* The public functions take text, so a key that is not UTF-8 goes to the one behind them. */
bool admin_take_key(struct admin *admin, const char *route, const char *key, const int64_t *due_ms,
                    bool *taken, struct error *error)
{
#define DUE_AT "timestamptz 'epoch' + ($3 || ' ms')::interval"
    static const char *const statements[2][2] = {
        {"SELECT take_back(route_id($1), $2, NULL)",
         "SELECT take_back(route_id($1), $2, checked_due_ms(" DUE_AT "))"},
        {"SELECT cancel($1, convert_from($2, 'UTF8'))",
         "SELECT reschedule($1, convert_from($2, 'UTF8'), " DUE_AT ")"}};
    json_t *as_text = json_string(key);
    const char *sql = statements[as_text != NULL][due_ms != NULL];
    json_decref(as_text);
    int64_t answer = 0;
    bool asked = admin_ask(admin, sql,
                           ADMIN_VALUES(admin_text(route), admin_bytes(bytes_of(key)),
                                        admin_number(due_ms ? *due_ms : 0)),
                           &answer, error);
    *taken = answer;
    return asked;
}

/* `fire_ms` is in the index, so the largest table is never read. */
#define DUE_TIMES                                                                                  \
    "(SELECT fire_ms AS at_ms FROM message WHERE route = $1"                                       \
    " UNION ALL " OTHER_DUE_TIMES ") times"
#define OTHER_DUE_TIMES                                                                            \
    "SELECT due_ms FROM fed WHERE route = $1"                                                      \
    " UNION ALL SELECT due_ms FROM member WHERE route = $1"                                        \
    " UNION ALL SELECT due_ms FROM outbox WHERE route = $1 AND " OUTBOX_IS_MESSAGE                 \
    " UNION ALL SELECT unnest(due_ms) FROM bundle WHERE route = $1"

bool admin_last_due(struct admin *admin, int64_t route, int64_t *due_ms, struct error *error)
{
    return admin_ask(admin,
                     "SELECT greatest((SELECT max(fire_ms) FROM message WHERE route = $1),"
                     " (SELECT max(due_ms) FROM (" OTHER_DUE_TIMES ") others))",
                     ADMIN_VALUES(admin_number(route)), due_ms, error);
}

bool admin_slice_route(struct admin *admin, int64_t route, struct admin_slicing slicing,
                       struct admin_slice **slices, size_t *count, struct error *error)
{
    static const char sql[] =
        "SELECT min(at_ms), max(at_ms), count(*) FROM " DUE_TIMES
        " GROUP BY CASE WHEN at_ms < $2 THEN -1 WHEN at_ms >= $3 THEN -2 ELSE at_ms / $4 END"
        " ORDER BY 1";
    PGresult *result =
        admin_query(admin, sql,
                    ADMIN_VALUES(admin_number(route), admin_number(slicing.now_ms),
                                 admin_number(slicing.end_ms), admin_number(slicing.width_ms)),
                    error);
    if (!result)
        return false;
    *count = (size_t)PQntuples(result);
    *slices = xcalloc(*count + 1, sizeof **slices);
    for (size_t i = 0; i < *count; i++) {
        struct answer cells = {result, (int)i, 0};
        (*slices)[i].first_ms = answer_number(&cells);
        (*slices)[i].last_ms = answer_number(&cells);
        (*slices)[i].count = answer_number(&cells);
    }
    PQclear(result);
    return true;
}
