#include "store/fed.h"

#define CARRIED "route, fire_ms, id, due_ms, received_ms, first_id, routing_key, properties, body"
#define TALLY "SELECT node, route, count(*), min(fire_ms)"

#define OF_RECEIPTS                                                                                \
    "SELECT f.ctid FROM unnest($1::bigint[], $2::bigint[]) r(fire_ms, id), LATERAL ("              \
    " SELECT ctid, node FROM fed WHERE receipt_ms = r.fire_ms AND receipt_id = r.id OFFSET 0) f"

#define REMOVE(places, then)                                                                       \
    "WITH removed AS (DELETE FROM fed WHERE ctid = ANY (ARRAY(" places ")) RETURNING *)" then      \
    " " TALLY " FROM removed GROUP BY node, route"

#define PUT_BACK                                                                                   \
    ", put_back AS (INSERT INTO message (" CARRIED ") SELECT " CARRIED " FROM removed"             \
    " ON CONFLICT DO NOTHING)"

static const char scan[] =
    "SELECT m.* FROM unnest($1::bigint[]) r(id), LATERAL ("
    " SELECT route, fire_ms, id, octet_length(properties) + octet_length(body),"
    "  key IS NULL AND last_id IS NULL AND attempts = 0"
    " FROM message WHERE route = r.id AND (fire_ms, id) > ($2::bigint, $3::bigint)"
    "  AND fire_ms <= $4::bigint"
    " ORDER BY fire_ms, id LIMIT $5::bigint) m"
    " ORDER BY fire_ms, id LIMIT $5::bigint";

static const char move[] =
    "WITH moved AS (DELETE FROM message WHERE ctid = ANY (ARRAY("
    "  SELECT (SELECT ctid FROM message WHERE route = p.route AND fire_ms = p.fire_ms AND id = p.id"
    "   FOR UPDATE SKIP LOCKED)"
    "  FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) p(route, fire_ms, id)))"
    " RETURNING *),"
    " noted AS (SELECT " MESSAGE_COLUMNS ", route,"
    "  ($4::bigint[])[array_position($3::bigint[], id)] AS receipt_ms,"
    "  ($5::bigint[])[array_position($3::bigint[], id)] AS receipt_id FROM moved),"
    " recorded AS (INSERT INTO fed (receipt_ms, receipt_id, node, " CARRIED ")"
    "  SELECT receipt_ms, receipt_id, $6::text, " CARRIED " FROM noted),"
    " begun AS (INSERT INTO hand_off SELECT receipt_id, max(receipt_ms) FROM noted GROUP BY 1)"
    " SELECT route, receipt_ms, receipt_id, " MESSAGE_COLUMNS " FROM noted"
    " ORDER BY receipt_ms, receipt_id, fire_ms, id";

static const char disown[] =
    "UPDATE fed SET receipt_id = -receipt_id WHERE receipt_ms <= $2::bigint"
    " AND receipt_id > 0 AND $1::text IN (node, '')";

static const char hear[] = "SELECT hear_notes($1::bigint[], $2::bigint[])";
static const char forget_hand_offs[] =
    "DELETE FROM hand_off"
    " WHERE coalesce(last_receipt_ms < (SELECT min(receipt_ms) FROM fed), true)";

static const char vouch[] =
    REMOVE(OF_RECEIPTS " WHERE f.node <> ALL (string_to_array($3::text, ' '))"
                       " AND NOT EXISTS (SELECT FROM hand_off WHERE receipt_id = r.id OFFSET 0)",
           "");
static const char recall[] = REMOVE(OF_RECEIPTS, PUT_BACK);
static const char recall_overdue[] =
    REMOVE("SELECT ctid FROM fed WHERE receipt_ms BETWEEN $1::bigint AND $2::bigint"
           " ORDER BY receipt_ms LIMIT $3::bigint",
           PUT_BACK);
static const char count[] = TALLY " FROM fed GROUP BY node, route";

void fed_scan(struct job *job, struct rows *routes, struct position after, int64_t until_ms,
              int64_t most)
{
    job_add_for_rows(job, scan, routes);
    job_position(job, after);
    job_number(job, until_ms);
    job_number(job, most);
}

struct answer fed_scan_answer(const struct job *job)
{
    return job_answer(job, scan);
}

bool fed_next_scanned(struct answer *answer, struct candidate *candidate, bool *plain)
{
    if (!answer_next(answer))
        return false;
    candidate->route = (int)answer_number(answer);
    candidate->position = answer_position(answer);
    candidate->size_bytes = answer_number(answer);
    *plain = answer_number(answer);
    return true;
}

void fed_add_move(struct rows *moves, const struct candidate *candidate, struct receipt receipt)
{
    rows_begin(moves);
    rows_number(moves, candidate->route);
    rows_position(moves, candidate->position);
    rows_number(moves, receipt.fire_ms);
    rows_number(moves, receipt.id);
}

void fed_move(struct job *job, struct rows *moves, const char *node)
{
    job_add_for_rows(job, move, moves);
    job_bytes(job, bytes_of(node));
}

struct answer fed_move_answer(const struct job *job)
{
    return job_answer(job, move);
}

bool fed_next_moved(struct answer *answer, int *route, struct receipt *receipt,
                    struct message *view)
{
    if (!answer_next(answer))
        return false;
    *route = (int)answer_number(answer);
    receipt->fire_ms = answer_number(answer);
    receipt->id = answer_number(answer);
    *view = answer_message(answer);
    return true;
}

void fed_add_receipt(struct rows *receipts, struct receipt receipt)
{
    rows_begin(receipts);
    rows_number(receipts, receipt.fire_ms);
    rows_number(receipts, receipt.id);
}

void fed_add_note(struct rows *notes, int64_t receipt_id, bool closing)
{
    rows_begin(notes);
    rows_number(notes, receipt_id);
    rows_number(notes, closing);
}

void fed_hear(struct job *job, struct rows *notes)
{
    job_add_for_rows(job, hear, notes);
}

void fed_forget_hand_offs(struct job *job)
{
    job_add(job, forget_hand_offs);
}

void fed_vouch(struct job *job, struct rows *receipts, struct bytes doubted)
{
    if (job_add_for_rows(job, vouch, receipts))
        job_bytes(job, doubted);
}

void fed_disown(struct job *job, const char *node, int64_t until_ms)
{
    job_add(job, disown);
    job_bytes(job, bytes_of(node));
    job_number(job, until_ms);
}

void fed_recall(struct job *job, struct rows *receipts)
{
    job_add_for_rows(job, recall, receipts);
}

void fed_recall_overdue(struct job *job, int64_t from_ms, int64_t until_ms, int64_t most)
{
    job_add(job, recall_overdue);
    job_number(job, from_ms);
    job_number(job, until_ms);
    job_number(job, most);
}

void fed_count(struct job *job)
{
    job_add(job, count);
}

void fed_each_tally(const struct job *job, void (*each)(void *owner, const struct fed_tally *tally),
                    void *owner)
{
    const char *const statements[] = {count, vouch, recall, recall_overdue};
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        const char *sql = statements[i];
        for (struct answer answer = job_answer(job, sql); answer_next(&answer);) {
            struct fed_tally tally = {.recalled = sql == recall || sql == recall_overdue,
                                      .overdue = sql == recall_overdue};
            tally.node = answer_text(&answer);
            tally.route = (int)answer_number(&answer);
            tally.change = answer_number(&answer) * (sql == count ? 1 : -1);
            tally.first_fire_ms = answer_number(&answer);
            each(owner, &tally);
        }
    }
}
