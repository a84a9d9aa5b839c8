#include "store/upkeep.h"

static const char forget[] = "SELECT forget_expired($1, $2, 2000), clear_superseded(500)";

static const char expire_groups[] = "SELECT r.id, e.* FROM unnest($1::bigint[], $2::bigint[], "
                                    "$3::bigint[]) r(id, from_ms, through_ms),"
                                    " expire_groups(r.id, r.from_ms, r.through_ms, $4) e";

static const char prune_rules[] =
    "WITH pruned AS (DELETE FROM purge_rule p"
    "  WHERE epoch_ms(created_at) < epoch_ms(now()) - $1::bigint"
    "   AND NOT EXISTS (SELECT FROM bundle WHERE oldest_id <= p.last_id) RETURNING id)"
    " UPDATE installation SET control_version = control_version + 1"
    " WHERE EXISTS (SELECT FROM pruned)";

static const char prune_bundles[] =
    "WITH pruned AS (DELETE FROM bundle WHERE returns_ms < $1::bigint RETURNING count)"
    " SELECT sum(count) FROM pruned";

static const char report[] =
    "INSERT INTO report VALUES (true, clock_timestamp(), $1::text) ON CONFLICT (only_row)"
    " DO UPDATE SET reported_at = excluded.reported_at, status = excluded.status";

void upkeep_forget(struct job *job, int64_t from_ms, int64_t now_ms)
{
    job_add(job, forget);
    job_number(job, from_ms);
    job_number(job, now_ms);
}

int64_t upkeep_forgotten_through(const struct job *job)
{
    return job_only_number(job, forget);
}

void upkeep_add_route(struct rows *routes, int route, int64_t from_ms, int64_t through_ms)
{
    rows_begin(routes);
    rows_number(routes, route);
    rows_number(routes, from_ms);
    rows_number(routes, through_ms);
}

void upkeep_expire_groups(struct job *job, struct rows *routes, int64_t now_ms)
{
    if (job_add_for_rows(job, expire_groups, routes))
        job_number(job, now_ms);
}

struct answer upkeep_groups_answer(const struct job *job)
{
    return job_answer(job, expire_groups);
}

bool upkeep_next_route(struct answer *answer, int *route, int64_t *failed, int64_t *next_ms)
{
    if (!answer_next(answer))
        return false;
    *route = (int)answer_number(answer);
    *failed = answer_number(answer);
    *next_ms = answer_number(answer);
    return true;
}

void upkeep_prune(struct job *job, int64_t rule_age_ms, int64_t overdue_ms)
{
    job_add(job, prune_rules);
    job_number(job, rule_age_ms);
    job_add(job, prune_bundles);
    job_number(job, overdue_ms);
}

int64_t upkeep_missing(const struct job *job)
{
    return job_only_number(job, prune_bundles);
}

void upkeep_report(struct job *job, const char *status)
{
    job_add(job, report);
    job_bytes(job, bytes_of(status));
}
