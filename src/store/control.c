#include "store/control.h"

#include <stdio.h>

/* A second longer than the server's own time-outs, which store_configure() sets. */
static const char try_lock[] = "SELECT try_to_lead(7000)";

static const char find_standby[] = "SELECT count(*) FROM daemon_lock WHERE pid <> pg_backend_pid()";

static const char begin_term[] = "SELECT tag, reserve_ids() FROM installation";

static const char register_routes[] = "SELECT register($1, $2, $3, $4)";
static const char register_lanes[] = "UPDATE route r SET lane_slots_ms = lane_slots_ms || l.slot_ms"
                                     " FROM unnest($1::text[], $2::bigint[]) l(name, slot_ms)"
                                     " WHERE r.name = l.name AND l.slot_ms <> ALL (lane_slots_ms)";
static const char register_none[] = "SELECT register('{}', '{}', $1, $2)";

static const char bound_purges[] =
    "UPDATE purge_rule SET last_id = $1::bigint WHERE last_id IS NULL";
static const char read_routes[] =
    "SELECT id, name, paused, state = 'retired', lane_slots_ms <> '{}' FROM route ORDER BY id";
static const char read_purges[] =
    "SELECT route, last_id, swept, filter FROM purge_rule WHERE last_id IS NOT NULL";

static const char read_version[] =
    "SELECT control_version, pg_current_snapshot()::text FROM installation";

/* This runs after the statement above, whose snapshot the next poll starts from, so the spans
 * overlap and leave no gap. */
static const char read_outboxes[] =
    "SELECT id, txid FROM ("
    " SELECT id, outbox_news(id, $1::text::pg_snapshot, pg_current_snapshot()) AS txid FROM route"
    " WHERE state = 'configured' AND pg_current_snapshot()::text <> $1::text OFFSET 0) routes"
    " WHERE txid IS NOT NULL";

void control_try_lock(struct job *job)
{
    job_add(job, try_lock);
}

bool control_has_lock(const struct job *job)
{
    return job_only_number(job, try_lock);
}

void control_find_standby(struct job *job)
{
    job_add(job, find_standby);
}

bool control_has_standby(const struct job *job)
{
    return job_only_number(job, find_standby);
}

void control_begin_term(struct job *job)
{
    job_add(job, begin_term);
}

struct term control_term(const struct job *job)
{
    struct term term;
    struct answer answer = job_answer(job, begin_term);
    answer_next(&answer);
    snprintf(term.tag, sizeof term.tag, "%s", answer_text(&answer));
    term.id_base = answer_number(&answer);
    return term;
}

void control_register(struct job *job, const struct config *config)
{
    struct rows routes = {0};
    struct rows lanes = {0};
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route_config *route = &config->routes[i];
        rows_begin(&routes);
        rows_text(&routes, route->name);
        rows_bytes(&routes, bytes_of(route->intake));
        if (route->lane_slot_ms) {
            rows_begin(&lanes);
            rows_text(&lanes, route->name);
            rows_number(&lanes, route->lane_slot_ms);
        }
    }
    if (!job_add_for_rows(job, register_routes, &routes))
        job_add(job, register_none);
    job_number(job, config->max_delay_ms);
    job_number(job, config->dedupe_memory_ms);
    job_add_for_rows(job, register_lanes, &lanes);
}

void control_read(struct job *job, int64_t last_id)
{
    job_add(job, bound_purges);
    job_number(job, last_id);
    job_add(job, read_routes);
    job_add(job, read_purges);
}

struct answer control_routes_answer(const struct job *job)
{
    return job_answer(job, read_routes);
}

bool control_next_route(struct answer *answer, struct route_row *row)
{
    if (!answer_next(answer))
        return false;
    row->id = (int)answer_number(answer);
    row->name = answer_text(answer);
    row->paused = answer_number(answer);
    row->retired = answer_number(answer);
    row->has_lane = answer_number(answer);
    return true;
}

struct answer control_purges_answer(const struct job *job)
{
    return job_answer(job, read_purges);
}

bool control_next_purge(struct answer *answer, struct purge_row *row)
{
    if (!answer_next(answer))
        return false;
    row->route = (int)answer_number(answer);
    row->last_id = answer_number(answer);
    row->swept = answer_number(answer);
    row->filter = answer_bytes(answer);
    return true;
}

void control_poll(struct job *job, const char *snapshot)
{
    job_add(job, read_version);
    job_add(job, read_outboxes);
    job_bytes(job, bytes_of(snapshot ? snapshot : "1:1:"));
}

struct news control_news(const struct job *job)
{
    struct news news = {.outboxes = job_answer(job, read_outboxes)};
    struct answer answer = job_answer(job, read_version);
    answer_next(&answer);
    news.version = answer_number(&answer);
    news.snapshot = answer_text(&answer);
    return news;
}

bool control_next_outbox(struct news *news, int *route, int64_t *txid)
{
    if (!answer_next(&news->outboxes))
        return false;
    *route = (int)answer_number(&news->outboxes);
    *txid = answer_number(&news->outboxes);
    return true;
}
