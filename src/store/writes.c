#include "store/writes.h"

#include <inttypes.h>

#include "core/units.h"

#define RELEASED_BYTES (4 * MEGABYTE)

/* unnest() in the select list, unlike in FROM, does not copy the arrays first. */
#define CONTENT_NAMES "route, fire_ms, id, due_ms, received_ms, routing_key, properties, body"
#define CONTENT_VALUES                                                                             \
    "unnest($1::bigint[]) AS route, unnest($2::bigint[]) AS fire_ms, unnest($3::bigint[]) AS id, " \
    "unnest($4::bigint[]) AS due_ms, unnest($5::bigint[]) AS received_ms, "                        \
    "unnest($6::bytea[]) AS routing_key, unnest($7::bytea[]) AS properties, "                      \
    "unnest($8::bytea[]) AS body"
#define INSERT_PLAIN                                                                               \
    "INSERT INTO message (" CONTENT_NAMES ", first_id) SELECT " CONTENT_VALUES                     \
    ", unnest($9::bigint[])"

static const char insert_plain[] = INSERT_PLAIN;

/* Slower, so kept for what comes back from the broker. */
static const char insert_plain_once[] = INSERT_PLAIN " ON CONFLICT DO NOTHING";

static const char apply_keyed[] = "SELECT * FROM apply_keyed($1, $2, $3, $4, $5, $6, $7, $8, $9, "
                                  "$10, $11, $12, $13, $14, $15, $16, $17)";

static const char gather_members[] =
    "SELECT route, " MESSAGE_COLUMNS
    " FROM gather_members($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)";

static const char insert_failures[] =
    "INSERT INTO failure (route, id, due_ms, received_ms, routing_key, properties, body, first_id,"
    " key, reason)"
    " SELECT route, id, due_ms, received_ms, routing_key, properties, body, first_id, key, reason"
    " FROM (SELECT " CONTENT_VALUES ", unnest($9::bigint[]) AS first_id,"
    "  unnest($10::bytea[]) AS key, unnest($11::text[]) AS reason) given"
    " ON CONFLICT DO NOTHING";

static const char delete_drained[] =
    "DELETE FROM outbox WHERE ctid = ANY (ARRAY(SELECT o.ctid"
    " FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) r(txid, first, last), LATERAL ("
    "  SELECT ctid FROM outbox WHERE route = $4::bigint AND txid = r.txid::text::xid8"
    "   AND seq BETWEEN r.first AND r.last OFFSET 0) o))";

static const char insert_bundles[] =
    "INSERT INTO bundle (route, id, oldest_id, returns_ms, count, due_ms)"
    " SELECT unnest($1::bigint[]), unnest($2::bigint[]), unnest($3::bigint[]),"
    "  unnest($4::bigint[]), unnest($5::bigint[]), unnest($6::text[])::bigint[]";

static const char delete_bundles[] = "DELETE FROM bundle WHERE id = ANY ($1::bigint[])";

static void add_content(struct rows *rows, int route, const struct message *message)
{
    rows_begin(rows);
    rows_number(rows, route);
    rows_position(rows, message_position(message));
    rows_number(rows, message->due_ms);
    rows_number(rows, message->received_ms);
    rows_bytes(rows, message->routing_key);
    rows_bytes(rows, message->properties);
    rows_bytes(rows, message->body);
}

void writes_plain(struct writes *writes, int route, const struct message *message)
{
    add_content(&writes->plain, route, message);
    rows_optional(&writes->plain, message->first_id);
}

void writes_keyed(struct writes *writes, int route, const struct message *message,
                  enum action action, struct outbox_position origin, int64_t key_memory_ms,
                  const char *reason)
{
    struct rows *rows = &writes->keyed;
    add_content(rows, route, message);
    rows_optional(rows, message->first_id);
    rows_optional(rows, message->recheck_ms);
    rows_bytes(rows, message->key);
    rows_text(rows, request_action_name(action));
    rows_optional(rows, origin.txid);
    rows_optional(rows, origin.seq);
    rows_number(rows, key_memory_ms);
    rows_text(rows, reason);
}

void writes_member(struct writes *writes, int route, const struct message *message,
                   const struct request *request, const struct route_config *config)
{
    struct rows *rows = &writes->members;
    add_content(rows, route, message);
    rows_bytes(rows, request->group);
    rows_number(rows, request->group_seq);
    rows_number(rows, request->group_size);
    rows_number(rows, config->group_timeout_ms);
    rows_number(rows, config->key_memory_ms);
}

void writes_failure(struct writes *writes, int route, const struct message *message,
                    const char *reason)
{
    struct rows *rows = &writes->failures;
    add_content(rows, route, message);
    rows_optional(rows, message->first_id);
    rows_bytes(rows, message->key);
    rows_text(rows, reason);
}

void writes_drained(struct writes *writes, int route, struct outbox_position origin)
{
    writes->drained_route = route;
    runs_add(&writes->drained, (struct position){origin.txid, origin.seq});
}

void writes_bundle(struct writes *writes, int route, int64_t id, int64_t returns_ms,
                   const struct message_list *members)
{
    struct buffer dues = {0};
    int64_t oldest_id = id;
    for (const struct message *member = members->first; member; member = member->next) {
        buffer_printf(&dues, "%c%" PRId64, dues.size ? ',' : '{', member->due_ms);
        oldest_id = member->id < oldest_id ? member->id : oldest_id;
    }
    buffer_printf(&dues, "}");
    struct rows *rows = &writes->bundles;
    rows_begin(rows);
    rows_number(rows, route);
    rows_number(rows, id);
    rows_number(rows, oldest_id);
    rows_number(rows, returns_ms);
    rows_number(rows, (int64_t)members->count);
    rows_text(rows, (const char *)dues.data);
    buffer_free(&dues);
}

void writes_bundle_returned(struct writes *writes, int64_t id)
{
    rows_begin(&writes->returned);
    rows_number(&writes->returned, id);
}

void writes_submit(struct writes *writes, struct job *job, int64_t now_ms)
{
    job_add_for_rows(job, writes->may_repeat ? insert_plain_once : insert_plain, &writes->plain);
    if (job_add_for_rows(job, delete_drained, runs_end(&writes->drained)))
        job_number(job, writes->drained_route);
    if (job_add_for_rows(job, apply_keyed, &writes->keyed))
        job_number(job, now_ms);
    if (job_add_for_rows(job, gather_members, &writes->members)) {
        job_number(job, now_ms);
        job_number(job, RELEASED_BYTES);
    }
    job_add_for_rows(job, insert_failures, &writes->failures);
    job_add_for_rows(job, insert_bundles, &writes->bundles);
    job_add_for_rows(job, delete_bundles, &writes->returned);
}

void writes_free(struct writes *writes)
{
    struct rows *all[] = {&writes->plain,    &writes->keyed,        &writes->members,
                          &writes->failures, &writes->drained.rows, &writes->bundles,
                          &writes->returned};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        rows_free(all[i]);
}

struct answer writes_keyed_answer(const struct job *job)
{
    return job_answer(job, apply_keyed);
}

bool writes_next_keyed(struct answer *answer, struct keyed_report *report)
{
    if (!answer_next(answer))
        return false;
    struct bytes word = answer_bytes(answer);
    report->outcome = bytes_are(word, "left")     ? KEYED_LEFT
                      : bytes_are(word, "aside")  ? KEYED_ASIDE
                      : bytes_are(word, "failed") ? KEYED_FAILED
                                                  : KEYED_WITHDRAWN;
    report->route = (int)answer_number(answer);
    report->position = answer_position(answer);
    report->reason = answer_text(answer);
    return true;
}

struct answer writes_released_answer(const struct job *job)
{
    return job_answer(job, gather_members);
}

bool writes_next_released(struct answer *answer, int *route, struct message *view)
{
    if (!answer_next(answer))
        return false;
    *route = (int)answer_number(answer);
    *view = answer_message(answer);
    return true;
}
