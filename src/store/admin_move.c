#include "store/admin_move.h"

bool admin_add_rule(struct admin *admin, int64_t route, const struct filter *filter, int64_t *id,
                    struct error *error)
{
    static const char sql[] = "WITH raised AS (" ADMIN_RAISE_VERSION ")"
                              " INSERT INTO purge_rule (route, filter) SELECT nullif($1, 0), $2"
                              " WHERE (SELECT count(*) FROM purge_rule) < $3 RETURNING id";
    char *json = filter_format(filter);
    bool asked = admin_ask(
        admin, sql,
        ADMIN_VALUES(admin_number(route), admin_text(json), admin_number(ADMIN_MOST_RULES)), id,
        error);
    free(json);
    return asked &&
           (*id || error_set(error,
                             "%d purges are still waiting for messages to return from the tiers, "
                             "which is the limit; nothing was purged",
                             ADMIN_MOST_RULES));
}

bool admin_next_open_rule(struct admin *admin, int64_t after_id, struct admin_rule *rule,
                          struct error *error)
{
    PGresult *result = admin_query(
        admin, "SELECT id, route, filter FROM purge_rule WHERE id > $1 AND NOT swept ORDER BY id",
        ADMIN_VALUES(admin_number(after_id)), error);
    *rule = (struct admin_rule){0};
    if (!result)
        return false;
    if (PQntuples(result)) {
        struct answer cells = {result, 0, 0};
        rule->id = answer_number(&cells);
        rule->route = answer_number(&cells);
        rule->filter = filter_parse(answer_bytes(&cells), error);
    }
    PQclear(result);
    return rule->filter || !rule->id;
}

bool admin_rule_bound(struct admin *admin, int64_t id, int64_t *last_id, struct error *error)
{
    return admin_ask(admin, "SELECT purge_rule_bound($1)", ADMIN_VALUES(admin_number(id)), last_id,
                     error);
}

bool admin_withdraw_rule(struct admin *admin, int64_t id, bool *withdrawn, struct error *error)
{
    int64_t stands = 0;
    const struct admin_value *values = ADMIN_VALUES(admin_number(id));
    bool asked =
        admin_ask(admin,
                  "WITH raised AS (" ADMIN_RAISE_VERSION ")"
                  " DELETE FROM purge_rule WHERE id = $1 AND last_id IS NULL",
                  values, NULL, error) &&
        admin_ask(admin, "SELECT true FROM purge_rule WHERE id = $1", values, &stands, error);
    *withdrawn = !stands;
    return asked;
}

bool admin_end_sweep(struct admin *admin, int64_t id, struct error *error)
{
    return admin_ask(admin,
                     "WITH raised AS (" ADMIN_RAISE_VERSION ")"
                     " UPDATE purge_rule SET swept = true WHERE id = $1",
                     ADMIN_VALUES(admin_number(id)), NULL, error);
}

/* A page's rows. A lateral look-up for each cannot be planned as a scan of the whole backlog. */
#define EACH(table, condition)                                                                     \
    " FROM unnest($2, $3, $4) wanted (id, fire_ms, group_name), LATERAL (SELECT ctid FROM " table  \
    " m WHERE m.route = $1 AND m.id = wanted.id AND " condition " OFFSET 0) found"
#define DELETE_FOUND(table, found)                                                                 \
    "WITH gone AS (DELETE FROM " table " WHERE ctid = ANY (ARRAY(SELECT found.ctid" found "))"     \
    " RETURNING *)"
#define KEEP_AS_PURGED(particulars)                                                                \
    ", kept AS (INSERT INTO failure (route, id, due_ms, received_ms, routing_key,"                 \
    "  properties, body, reason, attempts, first_id, recheck_ms, key)"                             \
    " SELECT route, id, due_ms, received_ms, routing_key, properties, body,"                       \
    "  '" ADMIN_PURGED_REASON "', " particulars " FROM gone ON CONFLICT DO NOTHING)"
#define COUNT_GONE " SELECT count(*) FROM gone"
#define UNLESS_LOCKED " FOR UPDATE SKIP LOCKED"
#define IS_STORED "m.fire_ms = wanted.fire_ms AND NOT m.claimed"
#define IS_MEMBER "m.group_name = wanted.group_name"

static const char purge_stored[] = DELETE_FOUND("message", EACH("message", IS_STORED UNLESS_LOCKED))
    KEEP_AS_PURGED("attempts, first_id, recheck_ms, key") COUNT_GONE;
static const char purge_members[] = DELETE_FOUND("member", EACH("member", IS_MEMBER UNLESS_LOCKED))
    KEEP_AS_PURGED("0, NULL, NULL, NULL") COUNT_GONE;
static const char count_stored[] = "SELECT count(*)" EACH("message", IS_STORED);
static const char count_members[] = "SELECT count(*)" EACH("member", IS_MEMBER);

/* Runs a statement with a page's route, ids, times and groups, and one more number. */
static bool ask_about(struct admin *admin, const char *sql, const struct admin_page *page,
                      int64_t number, int64_t *answer, struct error *error)
{
    struct array ids = {0};
    struct array times = {0};
    struct array groups = {0};
    for (const struct admin_row *row = page->rows; row < page->rows + page->count; row++) {
        array_add_number(&ids, row->message.id);
        array_add_number(&times, row->message.fire_ms);
        array_add_bytes(&groups, row->group);
    }
    bool asked = admin_ask(admin, sql,
                           ADMIN_VALUES(admin_number(page->selection->route), admin_numbers(&ids),
                                        admin_numbers(&times), admin_byte_strings(&groups),
                                        admin_number(number)),
                           answer, error);
    buffer_free(&groups.encoded);
    buffer_free(&times.encoded);
    buffer_free(&ids.encoded);
    return asked;
}

bool admin_purge_page(struct admin *admin, const struct admin_page *page, int64_t *locked,
                      struct error *error)
{
    bool stored = page->selection->place == ADMIN_STORE;
    int64_t moved;
    *locked = 0;
    return ask_about(admin, stored ? purge_stored : purge_members, page, 0, &moved, error) &&
           (moved == (int64_t)page->count ||
            ask_about(admin, stored ? count_stored : count_members, page, 0, locked, error));
}

#define TAKE_FAILURES(condition) DELETE_FOUND("failure", EACH("failure", condition))

/* What has no id yet, a `done` included, is newer than any failure. */
#define KEY_HAS_MOVED_ON                                                                           \
    "(EXISTS (SELECT FROM message n WHERE n.key = m.key AND n.route + 0 = $1"                      \
    "  AND coalesce(n.first_id, n.id) > coalesce(m.first_id, m.id) OFFSET 0)"                      \
    " OR EXISTS (SELECT FROM outbox n WHERE n.key = m.key AND n.route + 0 = $1"                    \
    "  AND (n.first_id IS NULL OR n.first_id > coalesce(m.first_id, m.id)) OFFSET 0)"              \
    " OR EXISTS (SELECT FROM finished_key n WHERE n.key = m.key AND n.route = $1"                  \
    "  AND n.done AND n.expires_ms > $5 OFFSET 0))"

#define RESTORE                                                                                    \
    ", put AS (INSERT INTO outbox (due_ms, received_ms, first_id, recheck_ms, route, action,"      \
    "  key, routing_key, properties, body)"                                                        \
    " SELECT greatest(due_ms, $5), received_ms, coalesce(first_id, id), recheck_ms, route,"        \
    "  'restore', key, routing_key, properties, body FROM gone ORDER BY id)" COUNT_GONE

bool admin_retry_page(struct admin *admin, const struct admin_page *page, int64_t now_ms,
                      bool outdated_too, int64_t *count, struct error *error)
{
    static const char all[] = TAKE_FAILURES("true") RESTORE;
    static const char current[] =
        TAKE_FAILURES("(m.key IS NULL OR NOT " KEY_HAS_MOVED_ON ")") RESTORE;
    return ask_about(admin, outdated_too ? all : current, page, now_ms, count, error);
}

bool admin_drop_page(struct admin *admin, const struct admin_page *page, int64_t *count,
                     struct error *error)
{
    return ask_about(admin, TAKE_FAILURES("true") COUNT_GONE, page, 0, count, error);
}

enum {
    NUMBER_COLUMNS = 4
};

#define BATCH_ROWS                                                                                 \
    "unnest($1, $2, $3, $4, $5, $6, $7, $8, $9) WITH ORDINALITY"                                   \
    " batch (route, id, due_ms, received_ms, digest, key, routing_key, properties, body, place)"

void admin_batch_add(struct admin_batch *batch, int64_t route, struct bytes digest,
                     const struct message *message)
{
    const int64_t numbers[NUMBER_COLUMNS] = {route, message->id, message->due_ms,
                                             message->received_ms};
    const struct bytes strings[ADMIN_BATCH_COLUMNS - NUMBER_COLUMNS] = {
        digest, message->key, message->routing_key, message->properties, message->body};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        array_add_number(&batch->columns[i], numbers[i]);
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        array_add_bytes(&batch->columns[NUMBER_COLUMNS + i], strings[i]);
    batch->count++;
    batch->size_bytes += message_cost(message);
}

void admin_batch_clear(struct admin_batch *batch)
{
    for (size_t i = 0; i < ADMIN_BATCH_COLUMNS; i++)
        buffer_free(&batch->columns[i].encoded);
    *batch = (struct admin_batch){0};
}

/* Runs a statement with a batch's columns, and one more number. */
static bool ask_with(struct admin *admin, const char *sql, struct admin_batch *batch,
                     int64_t number, int64_t *answer, struct error *error)
{
    struct admin_value values[ADMIN_BATCH_COLUMNS + 2] = {0};
    for (size_t i = 0; i < ADMIN_BATCH_COLUMNS; i++)
        values[i] = (i < NUMBER_COLUMNS ? admin_numbers : admin_byte_strings)(&batch->columns[i]);
    values[ADMIN_BATCH_COLUMNS] = admin_number(number);
    return admin_ask(admin, sql, values, answer, error);
}

bool admin_import_batch(struct admin *admin, struct admin_batch *batch, int64_t *count,
                        struct error *error)
{
    /* Digests go in sorted, so that two imports of one file cannot deadlock. */
    static const char sql[] =
        "WITH firsts AS (SELECT digest, min(place) AS place"
        "  FROM unnest($5) WITH ORDINALITY given (digest, place) GROUP BY digest),"
        " fresh AS (INSERT INTO imported SELECT digest FROM firsts ORDER BY digest"
        "  ON CONFLICT DO NOTHING RETURNING digest),"
        " put AS (INSERT INTO outbox (due_ms, received_ms, route, action, key, routing_key,"
        "  properties, body)"
        "  SELECT due_ms, received_ms, route, CASE WHEN key IS NOT NULL THEN 'replace' END, key,"
        "  routing_key, properties, body FROM " BATCH_ROWS
        "  WHERE place IN (SELECT place FROM firsts JOIN fresh USING (digest)) ORDER BY place)"
        " SELECT count(*) FROM fresh";
    return ask_with(admin, sql, batch, 0, count, error);
}

bool admin_retry_bundle(struct admin *admin, int64_t failure_id, struct admin_batch *members,
                        int64_t *count, struct error *error)
{
    static const char sql[] =
        "WITH gone AS (DELETE FROM failure WHERE route = 0 AND id = $10 RETURNING id),"
        " put AS (INSERT INTO outbox (due_ms, received_ms, first_id, route, action, routing_key,"
        "  properties, body)"
        "  SELECT due_ms, received_ms, id, route, 'restore', routing_key, properties, body"
        "  FROM " BATCH_ROWS " WHERE EXISTS (SELECT FROM gone) ORDER BY place RETURNING true)"
        " SELECT count(*) FROM put";
    return ask_with(admin, sql, members, failure_id, count, error);
}
