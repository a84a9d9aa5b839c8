#include "store/outcomes.h"

static const char claim[] = "SELECT * FROM claim($4, $1, $2, $3)";

static const char delete_delivered[] =
    "DELETE FROM message WHERE ctid = ANY (ARRAY(SELECT m.ctid"
    " FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) r(fire_ms, first, last), LATERAL ("
    "  SELECT ctid FROM message WHERE route = $4::bigint AND fire_ms = r.fire_ms"
    "   AND id BETWEEN r.first AND r.last OFFSET 0) m))";

static const char delete_purged[] =
    "DELETE FROM failure WHERE route = $2::bigint AND id = ANY ($1::bigint[])";

static const char finish_keyed[] = "SELECT * FROM finish_keyed($4, $1, $2, $3, $5)";
static const char postpone_or_fail[] = "SELECT * FROM postpone_or_fail($7, $1, $2, $3, $4, $5, $6)";

void outcomes_claim(struct job *job, int route, struct runs *positions)
{
    job_add_for_rows(job, claim, runs_end(positions));
    job_number(job, route);
}

struct answer outcomes_claim_answer(const struct job *job)
{
    return job_answer(job, claim);
}

bool outcomes_next_unclaimed(struct answer *answer, struct position *position, bool *gone)
{
    if (!answer_next(answer))
        return false;
    *gone = bytes_are(answer_bytes(answer), "gone");
    *position = answer_position(answer);
    return true;
}

void outcomes_delivered(struct outcomes *outcomes, const struct message *message, bool purging)
{
    runs_add(message->key.data ? &outcomes->delivered_keyed : &outcomes->delivered,
             message_position(message));
    if (purging) {
        rows_begin(&outcomes->delivered_ids);
        rows_number(&outcomes->delivered_ids, message->id);
    }
}

void outcomes_undelivered(struct outcomes *outcomes, const struct message *message, int64_t last_id,
                          int64_t next_ms, const char *reason)
{
    struct rows *rows = &outcomes->undelivered;
    rows_begin(rows);
    rows_position(rows, message_position(message));
    rows_number(rows, last_id);
    rows_number(rows, message->attempts);
    rows_number(rows, next_ms);
    rows_text(rows, reason);
}

void outcomes_submit(struct outcomes *outcomes, struct job *job, int route, int64_t keys_until_ms)
{
    if (job_add_for_rows(job, delete_delivered, runs_end(&outcomes->delivered)))
        job_number(job, route);
    if (job_add_for_rows(job, delete_purged, &outcomes->delivered_ids))
        job_number(job, route);
    if (job_add_for_rows(job, finish_keyed, runs_end(&outcomes->delivered_keyed))) {
        job_number(job, route);
        job_number(job, keys_until_ms);
    }
    if (job_add_for_rows(job, postpone_or_fail, &outcomes->undelivered))
        job_number(job, route);
}

void outcomes_each_busy(const struct job *job, void (*busy)(void *owner, struct position position),
                        void *owner)
{
    struct answer answers[] = {job_answer(job, finish_keyed), job_answer(job, postpone_or_fail)};
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        while (answer_next(&answers[i]))
            busy(owner, answer_position(&answers[i]));
}
