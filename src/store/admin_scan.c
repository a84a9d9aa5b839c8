/* SQL narrows the search as far as it can without decoding properties; core/filter.h decides. */
#include "store/admin_scan.h"

#include "core/record.h"

enum {
    PAGE_ROWS = 1000,
    PAGE_BYTES = 8 * 1024 * 1024,
    CONDITION_VALUES = 15,
    ROW_COLUMNS = 18
};

#define NO_FAILURE "NULL::text, NULL::bigint"
#define NO_JSON "NULL::text, NULL::text"

/* Each table in the shape that SHAPE names, followed by what else its order needs. */
#define SHAPE                                                                                      \
    "route, id, first_id, fire_ms, due_ms, received_ms, attempts, number, claimed, key,"           \
    " routing_key, properties, body, group_name, reason, failed_us, json_headers, json_properties"

static const struct source {
    const char *name;
    const char *rows;
    const char *order;
} sources[] = {
    [ADMIN_PLUGIN] = {"plugin",
                      "SELECT route, id, first_id, fire_ms, due_ms, received_ms, 0, 0, false,"
                      " NULL::bytea, routing_key, properties, body, NULL::bytea, " NO_FAILURE
                      ", " NO_JSON ", receipt_ms, receipt_id FROM fed",
                      "receipt_ms, receipt_id, id"},
    [ADMIN_STORE] = {"store",
                     "SELECT route, id, first_id, fire_ms, due_ms, received_ms, attempts, 0,"
                     " claimed, key, routing_key, properties, body, NULL::bytea, " NO_FAILURE
                     ", " NO_JSON
                     " FROM message WHERE id <> ALL (ARRAY(SELECT id FROM superseded))",
                     "fire_ms, id"},
    [ADMIN_GROUP] = {"group",
                     "SELECT route, id, NULL::bigint, fire_ms, due_ms, received_ms, 0, seq, false,"
                     " NULL::bytea, routing_key, properties, body, group_name, " NO_FAILURE
                     ", " NO_JSON " FROM member",
                     "group_name, number"},
    [ADMIN_OUTBOX] = {"outbox",
                      "SELECT route, NULL::bigint, first_id, due_ms, due_ms, received_ms, 0, seq,"
                      " false, key, routing_key, properties, body, NULL::bytea, " NO_FAILURE
                      ", json_headers::text, json_properties::text, txid"
                      " FROM outbox WHERE " OUTBOX_IS_MESSAGE,
                      "txid, number"},
    [ADMIN_FAILED] = {"failed",
                      "SELECT route, id, first_id, due_ms, due_ms, received_ms, attempts, 0, false,"
                      " key, routing_key, properties, body, NULL::bytea, reason,"
                      " (extract(epoch FROM failed_at) * 1000000)::bigint, " NO_JSON
                      " FROM failure",
                      "id"},
};

/* The planner sees the values, and drops the conditions that do not apply. */
static const char conditions[] =
    "route = $1"
    " AND ($3 = 0 OR id <= $3 AND NOT claimed)"
    " AND ($4 IS NULL OR strpos(lower(reason), lower($4)) > 0)"
    " AND ($5 = 0 OR failed_us >= $5) AND ($6 = 0 OR failed_us < $6)"
    " AND ($7 IS NULL OR due_ms >= $7) AND ($8 IS NULL OR due_ms < $8)"
    " AND ($9 IS NULL OR received_ms >= $9) AND ($10 IS NULL OR received_ms < $10)"
    " AND (cardinality($11) = 0 OR coalesce(first_id, id) = ANY ($11))"
    " AND (cardinality($12) = 0 OR routing_key = ANY ($12))"
    " AND (cardinality($13) = 0 OR key = ANY ($13))"
    " AND ($14 IS NULL OR position($14 IN key) = 1)"
    " AND ($15 IS NULL OR properties IS NULL OR position($15 IN properties) > 0)";

struct search {
    struct admin *admin;
    const struct admin_selection *selection;
    struct array ids;
    struct array routing_keys;
    struct array keys;
    struct admin_value values[ADMIN_MOST_VALUES];
};

const char *admin_place_name(enum admin_place place)
{
    return sources[place].name;
}

/* 0, which no message has, for a name that is not one of this installation's. */
static int64_t id_in_name(const char *tag, const char *name)
{
    const char *dash = strrchr(name, '-');
    struct message named = {.id = dash ? strtoll(dash + 1, NULL, 16) : 0};
    return strcmp(message_name(tag, &named).text, name) == 0 ? named.id : 0;
}

static struct bytes only_value(const struct names *values)
{
    return values->count == 1 ? bytes_of(values->items[0]) : (struct bytes){0};
}

/* Bytes that the encoded properties of every match contain. */
static struct bytes needle(const struct filter *filter)
{
    const struct names *headers = &filter->texts[FILTER_HEADER];
    if (filter->texts[FILTER_MESSAGE_ID].count == 1 || headers->count == 0)
        return only_value(&filter->texts[FILTER_MESSAGE_ID]);
    struct bytes name = bytes_at(headers->items[0], strcspn(headers->items[0], "="));
    const char *value = headers->items[0] + name.size + 1;
    bool may_be_binary = value[strspn(value, "-0123456789")] == '\0' ||
                         strcmp(value, "true") == 0 || strcmp(value, "false") == 0;
    return may_be_binary ? name : bytes_of(value);
}

static bool sql_decides(const struct filter *filter)
{
    return filter->texts[FILTER_MESSAGE_ID].count == 0 && filter->texts[FILTER_HEADER].count == 0 &&
           filter->texts[FILTER_KEY_PREFIX].count <= 1;
}

static struct admin_value time_limit(const struct filter *filter, enum filter_time kind)
{
    struct admin_value value = admin_number(filter->times_ms[kind]);
    value.is_number = value.number != INT64_MIN && value.number != INT64_MAX;
    return value;
}

static struct admin_value all_values(struct array *array, const struct names *values)
{
    for (size_t i = 0; i < values->count; i++)
        array_add_bytes(array, bytes_of(values->items[i]));
    return admin_byte_strings(array);
}

static void search_begin(struct search *search, struct admin *admin,
                         const struct admin_selection *selection)
{
    const struct filter *filter = selection->filter;
    *search = (struct search){.admin = admin, .selection = selection};
    for (size_t i = 0; i < filter->texts[FILTER_ID].count; i++)
        array_add_number(&search->ids, id_in_name(admin->tag, filter->texts[FILTER_ID].items[i]));
    const struct admin_value values[CONDITION_VALUES] = {
        admin_number(selection->route),
        admin_number(selection->body_bytes),
        admin_number(selection->last_id),
        admin_text(selection->reason),
        admin_number(selection->failed_since_us),
        admin_number(selection->failed_before_us),
        time_limit(filter, FILTER_DUE_AFTER),
        time_limit(filter, FILTER_DUE_BEFORE),
        time_limit(filter, FILTER_RECEIVED_AFTER),
        time_limit(filter, FILTER_RECEIVED_BEFORE),
        admin_numbers(&search->ids),
        all_values(&search->routing_keys, &filter->texts[FILTER_ROUTING_KEY]),
        all_values(&search->keys, &filter->texts[FILTER_KEY]),
        admin_bytes(only_value(&filter->texts[FILTER_KEY_PREFIX])),
        admin_bytes(needle(filter)),
    };
    memcpy(search->values, values, sizeof values);
}

static void search_end(struct search *search)
{
    buffer_free(&search->ids.encoded);
    buffer_free(&search->routing_keys.encoded);
    buffer_free(&search->keys.encoded);
}

/* Goes on from the last row of `previous`, whose last columns are its place in the order. */
static void add_cursor(struct search *search, const PGresult *previous, struct buffer *sql)
{
    struct answer cells = {previous, PQntuples(previous) - 1, ROW_COLUMNS};
    buffer_printf(sql, " AND (%s) > (", sources[search->selection->place].order);
    for (int i = CONDITION_VALUES; cells.column < PQnfields(previous); i++) {
        search->values[i].type = PQftype(previous, cells.column);
        search->values[i].bytes = answer_bytes(&cells);
        buffer_printf(sql, "%s$%d", i > CONDITION_VALUES ? ", " : "", i + 1);
    }
    buffer_printf(sql, ")");
}

static PGresult *fetch_page(struct search *search, const PGresult *previous, struct error *error)
{
    const struct source *source = &sources[search->selection->place];
    struct buffer sql = {0};
    buffer_printf(&sql,
                  "SELECT fetched, id, first_id, fire_ms, due_ms, received_ms, attempts, number,"
                  " key, routing_key, substring(body FOR $2::integer), octet_length(body),"
                  " group_name, reason, failed_us, properties, json_headers, json_properties, %s"
                  " FROM (SELECT *, count(*) OVER () AS fetched,"
                  "  sum(size) OVER (ORDER BY %s ROWS UNBOUNDED PRECEDING) - size AS bytes_before"
                  " FROM (SELECT *, least(octet_length(body), $2) + coalesce(octet_length("
                  "  properties), octet_length(concat(json_headers, json_properties))) AS size"
                  " FROM (SELECT * FROM (%s) source (" SHAPE ") WHERE %s",
                  source->order, source->order, source->rows, conditions);
    /* Looking for a few rows in the index's order would read the whole table at random. The
     * OFFSET keeps the planner from that, until a full page has shown that there are many. */
    if (previous)
        add_cursor(search, previous, &sql);
    else if (!filter_is_empty(search->selection->filter))
        buffer_printf(&sql, " OFFSET 0");
    buffer_printf(&sql, ") found ORDER BY %s LIMIT %d) page) sized WHERE bytes_before < %d",
                  source->order, PAGE_ROWS, PAGE_BYTES);
    buffer_printf(&sql, " ORDER BY %s", source->order);
    PGresult *result = admin_query(search->admin, (char *)sql.data, search->values, error);
    buffer_free(&sql);
    return result;
}

static struct admin_row read_row(const PGresult *result, int number, struct buffer *encoded)
{
    struct answer cells = {result, number, 1};
    struct admin_row row = {0};
    struct message *message = &row.message;
    message->id = answer_number(&cells);
    message->first_id = answer_number(&cells);
    message->fire_ms = answer_number(&cells);
    message->due_ms = answer_number(&cells);
    message->received_ms = answer_number(&cells);
    message->attempts = (int32_t)answer_number(&cells);
    message->tag = (uint64_t)answer_number(&cells);
    message->key = answer_bytes(&cells);
    message->routing_key = answer_bytes(&cells);
    message->body = answer_bytes(&cells);
    row.body_size = answer_number(&cells);
    row.group = answer_bytes(&cells);
    row.reason = admin_optional_text(&cells);
    row.failed_us = answer_number(&cells);
    message->properties = answer_bytes(&cells);
    struct bytes headers = answer_bytes(&cells);
    struct error ignored;
    if (!message->properties.data &&
        record_encode_properties(headers, answer_bytes(&cells), encoded, &ignored))
        message->properties = buffer_bytes(encoded);
    return row;
}

static bool visit_page(struct search *search, const PGresult *result, admin_visitor *visit,
                       void *context, bool *more, struct error *error)
{
    int count = PQntuples(result);
    struct admin_row *rows = xcalloc(PAGE_ROWS, sizeof *rows);
    struct buffer *encoded = xcalloc(PAGE_ROWS, sizeof *encoded);
    struct admin_page page = {.selection = search->selection, .rows = rows};
    for (int i = 0; i < count; i++) {
        rows[page.count] = read_row(result, i, &encoded[i]);
        page.count += filter_matches(search->selection->filter, search->admin->tag,
                                     &rows[page.count].message);
    }
    bool visited = page.count == 0 || visit(context, &page, error);
    int64_t fetched = count ? answer_number(&(struct answer){result, 0, 0}) : 0;
    *more = !page.enough && (count == PAGE_ROWS || count < fetched);
    for (int i = 0; i < count; i++)
        buffer_free(&encoded[i]);
    free(encoded);
    free(rows);
    return visited;
}

bool admin_scan(struct admin *admin, const struct admin_selection *selection, admin_visitor *visit,
                void *context, struct error *error)
{
    struct search search;
    search_begin(&search, admin, selection);
    PGresult *previous = NULL;
    bool scanned = true;
    for (bool more = true; scanned && more;) {
        PGresult *result = fetch_page(&search, previous, error);
        PQclear(previous);
        previous = result;
        scanned = result && visit_page(&search, result, visit, context, &more, error);
    }
    PQclear(previous);
    search_end(&search);
    return scanned;
}

static bool add_page(void *count, struct admin_page *page, struct error *error)
{
    (void)error;
    *(int64_t *)count += (int64_t)page->count;
    return true;
}

bool admin_count(struct admin *admin, const struct admin_selection *selection, int64_t *count,
                 struct error *error)
{
    if (!sql_decides(selection->filter))
        return admin_scan(admin, selection, add_page, count, error);
    struct search search;
    int64_t found = 0;
    search_begin(&search, admin, selection);
    char *sql = xasprintf("SELECT count(*) FROM (%s) source (" SHAPE ") WHERE %s",
                          sources[selection->place].rows, conditions);
    bool counted = admin_ask(admin, sql, search.values, &found, error);
    free(sql);
    search_end(&search);
    *count += found;
    return counted;
}
