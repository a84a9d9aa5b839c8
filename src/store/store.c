/* Whatever jobs are waiting go to the server as one pipeline, and so share one commit.
 *
 * If a statement is refused, all of them roll back: the guilty job waits out a pause and the rest
 * go again at once. If the connection breaks or falls silent, the owner is told, and nothing more
 * happens here.
 */
#include "store/store.h"

#include <assert.h>
#include <stdio.h>

#include "core/units.h"
#include "runtime/clock.h"
#include "runtime/timer.h"
#include "store/session.h"

enum {
    MAX_PREPARED = 64,
    FLIGHT_JOBS = 64,
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 2000,
    FAILING_PAUSE_MS = 400,
    /* The server ends a session after six seconds of silence: see store_configure(). */
    FRESH_MS = 5000,
    SILENCE_MS = 8000
};

#define FLIGHT_BYTES (4 * MEGABYTE)
#define LOCK_NOT_AVAILABLE "55P03"

TAILQ_HEAD(jobs, job);

struct prepared {
    const char *sql;
    bool sent;
};

/* What one expected result belongs to: a statement, or else the preparing of one. */
struct command {
    struct job *job;
    struct statement *statement;
    struct prepared *prepared;
};

struct store {
    PGconn *connection;
    const struct store_handlers *handlers;
    void *owner;
    struct event *readable;
    struct event *writable;
    struct timer *wake;
    struct timer *watch;
    struct prepared prepared[MAX_PREPARED];

    struct jobs waiting;
    struct jobs flying;
    struct command commands[FLIGHT_JOBS * MAX_STATEMENTS + MAX_PREPARED];
    size_t command_count;
    size_t answered;
    int64_t sent_ms;
    int64_t progress_ms;
    int64_t fresh_ms;

    bool rolled_back;
    bool busy;
    struct job *guilty; /* NULL if the commit itself was refused */
    struct error refusal;
};

bool store_configure(PGconn *connection, struct error *error)
{
    return session_run(connection,
                       "SET idle_session_timeout = '6s';"
                       "SET idle_in_transaction_session_timeout = '6s';"
                       "SET tcp_user_timeout = '6s';"
                       "SET client_connection_check_interval = '500ms';"
                       "SET lock_timeout = '100ms';"
                       "SET statement_timeout = 0;"
                       "SET work_mem = '32MB';"
                       /* Every statement is written for one plan, whatever the statistics say. */
                       "SET plan_cache_mode = force_generic_plan;"
                       "SET enable_seqscan = off;"
                       "SET enable_bitmapscan = off;"
                       "SET max_parallel_workers_per_gather = 0",
                       error);
}

static void lose(struct store *store, const struct error *error)
{
    event_del(store->readable);
    event_del(store->writable);
    timer_stop(store->wake);
    timer_stop(store->watch);
    store->handlers->on_lost(store->owner, error);
}

static void lose_connection(struct store *store)
{
    struct error error = store->refusal;
    if (!store->rolled_back)
        session_error(store->connection, NULL, &error);
    lose(store, &error);
}

static bool send_statement(struct store *store, struct job *job, struct statement *statement)
{
    struct prepared *prepared = store->prepared;
    while (prepared->sql && prepared->sql != statement->sql)
        prepared++;
    assert(prepared < store->prepared + MAX_PREPARED - 1);
    char name[16];
    snprintf(name, sizeof name, "s%d", (int)(prepared - store->prepared));
    if (!prepared->sent) {
        *prepared = (struct prepared){statement->sql, true};
        store->commands[store->command_count++] = (struct command){job, NULL, prepared};
        if (!PQsendPrepare(store->connection, name, statement->sql, 0, NULL))
            return false;
    }
    const char *values[MAX_PARAMETERS];
    int lengths[MAX_PARAMETERS];
    int formats[MAX_PARAMETERS];
    for (int i = 0; i < statement->parameter_count; i++) {
        values[i] = (const char *)statement->parameters[i].data;
        lengths[i] = (int)statement->parameters[i].size;
        formats[i] = 1;
    }
    store->commands[store->command_count++] = (struct command){job, statement, NULL};
    return PQsendQueryPrepared(store->connection, name, statement->parameter_count, values, lengths,
                               formats, 1);
}

static bool flush(struct store *store)
{
    int unsent = PQflush(store->connection);
    if (unsent > 0)
        event_add(store->writable, NULL);
    return unsent >= 0;
}

static bool launch(struct store *store)
{
    if (!TAILQ_EMPTY(&store->flying))
        return true;
    int64_t now_ms = clock_monotonic_ms();
    size_t jobs = 0;
    size_t weight_bytes = 0;
    store->command_count = store->answered = 0;
    for (struct job *next, *job = TAILQ_FIRST(&store->waiting);
         job && jobs < FLIGHT_JOBS && weight_bytes < FLIGHT_BYTES; job = next) {
        next = TAILQ_NEXT(job, entry);
        if (job->retry_at_ms > now_ms) {
            timer_within_ms(store->wake, job->retry_at_ms - now_ms);
            continue;
        }
        /* A job that has been refused flies alone, so as not to undo others' work again. */
        if (job->pause_ms && jobs)
            break;
        TAILQ_REMOVE(&store->waiting, job, entry);
        TAILQ_INSERT_TAIL(&store->flying, job, entry);
        jobs = job->pause_ms ? FLIGHT_JOBS : jobs + 1;
        weight_bytes += job->weight_bytes;
        for (int i = 0; i < job->statement_count; i++)
            if (!send_statement(store, job, &job->statements[i]))
                return false;
    }
    if (jobs == 0)
        return true;
    store->sent_ms = store->progress_ms = now_ms;
    timer_within_ms(store->watch, SILENCE_MS);
    return PQpipelineSync(store->connection) && flush(store);
}

static void take_result(struct store *store, PGresult *result)
{
    struct command command = {0};
    if (store->answered < store->command_count)
        command = store->commands[store->answered++];
    ExecStatusType status = PQresultStatus(result);
    bool ran = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
    if (!ran && !store->rolled_back) {
        const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
        store->rolled_back = true;
        store->guilty = command.job;
        store->busy = state && strcmp(state, LOCK_NOT_AVAILABLE) == 0;
        session_error(store->connection, result, &store->refusal);
    }
    if (!ran && command.prepared)
        command.prepared->sent = false;
    if (command.statement)
        command.statement->result = result;
    else
        PQclear(result);
}

/* Puts the flight back at the head of the queue, except for jobs that give up. */
static void roll_back(struct store *store, struct jobs *finished)
{
    struct job *job;
    while ((job = TAILQ_LAST(&store->flying, jobs))) {
        TAILQ_REMOVE(&store->flying, job, entry);
        job_clear_results(job);
        bool blamed = !store->guilty || job == store->guilty;
        job->refused = blamed && job->once;
        if (blamed)
            job->retry_at_ms = clock_monotonic_ms() +
                               backoff_next_ms(&job->pause_ms, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
        TAILQ_INSERT_HEAD(job->refused ? finished : &store->waiting, job, entry);
    }
    store->rolled_back = false;
    store->handlers->on_refused(store->owner, &store->refusal, store->busy);
}

static bool land(struct store *store)
{
    struct jobs finished = TAILQ_HEAD_INITIALIZER(finished);
    store->fresh_ms = store->sent_ms;
    if (store->rolled_back)
        roll_back(store, &finished);
    else
        TAILQ_CONCAT(&finished, &store->flying, entry);

    /* The server starts on the next flight while this one's results are used. */
    bool connected = launch(store);
    for (struct job *next, *job = TAILQ_FIRST(&finished); job; job = next) {
        next = TAILQ_NEXT(job, entry);
        if (job->done)
            job->done(job->owner, job);
        job_free(job);
    }
    return connected;
}

static bool read_results(struct store *store)
{
    /* One NULL ends each command's results; two mean that nothing is under way. */
    for (int nulls = 0; nulls < 2 && !PQisBusy(store->connection);) {
        PGresult *result = PQgetResult(store->connection);
        nulls = result ? 0 : nulls + 1;
        if (PQresultStatus(result) == PGRES_PIPELINE_SYNC) {
            PQclear(result);
            /* Sending may have read the next flight's results into libpq already. */
            event_active(store->writable, EV_TIMEOUT, 0);
            return land(store);
        }
        if (result)
            take_result(store, result);
        if (PQstatus(store->connection) != CONNECTION_OK)
            return false;
    }
    return true;
}

static void on_socket(evutil_socket_t descriptor, short what, void *context)
{
    (void)descriptor;
    struct store *store = context;
    store->progress_ms = clock_monotonic_ms();
    if (((what & EV_READ) && !PQconsumeInput(store->connection)) || !flush(store) ||
        !read_results(store))
        lose_connection(store);
}

static void on_wake(void *owner)
{
    struct store *store = owner;
    if (!launch(store))
        lose_connection(store);
    else
        event_active(store->writable, EV_TIMEOUT, 0);
}

static void on_watch(void *owner)
{
    struct store *store = owner;
    int64_t left_ms = store->progress_ms + SILENCE_MS - clock_monotonic_ms();
    if (TAILQ_EMPTY(&store->flying))
        return;
    if (left_ms > 0)
        timer_within_ms(store->watch, left_ms);
    else
        lose(store, &(struct error){"timed out: the server has fallen silent"});
}

struct store *store_new(struct event_base *base, PGconn *connection,
                        const struct store_handlers *handlers, void *owner)
{
    struct store *store = xcalloc(1, sizeof *store);
    store->connection = connection;
    store->handlers = handlers;
    store->owner = owner;
    TAILQ_INIT(&store->waiting);
    TAILQ_INIT(&store->flying);
    PQsetnonblocking(connection, 1);
    PQenterPipelineMode(connection);
    int descriptor = PQsocket(connection);
    store->readable =
        allocated(event_new(base, descriptor, EV_READ | EV_PERSIST, on_socket, store));
    store->writable = allocated(event_new(base, descriptor, EV_WRITE, on_socket, store));
    store->wake = timer_new(base, on_wake, store);
    store->watch = timer_new(base, on_watch, store);
    event_add(store->readable, NULL);
    return store;
}

void store_free(struct store *store)
{
    TAILQ_CONCAT(&store->waiting, &store->flying, entry);
    for (struct job *next, *job = TAILQ_FIRST(&store->waiting); job; job = next) {
        next = TAILQ_NEXT(job, entry);
        job_free(job);
    }
    event_free(store->readable);
    event_free(store->writable);
    timer_free(store->wake);
    timer_free(store->watch);
    PQfinish(store->connection);
    free(store);
}

void store_submit(struct store *store, struct job *job)
{
    TAILQ_INSERT_TAIL(&store->waiting, job, entry);
    timer_within_ms(store->wake, 0);
}

bool store_is_fresh(const struct store *store)
{
    return clock_monotonic_ms() - store->fresh_ms < FRESH_MS;
}

bool store_is_failing(const struct store *store)
{
    const struct job *job = TAILQ_FIRST(&store->flying);
    if (job && job->pause_ms >= FAILING_PAUSE_MS)
        return true;
    TAILQ_FOREACH (job, &store->waiting, entry)
        if (job->pause_ms >= FAILING_PAUSE_MS)
            return true;
    return false;
}
