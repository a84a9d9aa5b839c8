/* Connect and migrate on a worker, ask for the lock until it is granted, then run an engine.
 *
 * Losing the connection loses the lock, so everything is dropped and it starts again. A database
 * that can never work ends the process, unless this process has worked before: an operator's
 * mistake in a reload should not also stop it for good.
 */
#include "delayd/tenure.h"

#include <sysexits.h>

#include "runtime/clock.h"
#include "runtime/config.h"
#include "runtime/log.h"
#include "runtime/timer.h"
#include "runtime/worker.h"
#include "stages/engine.h"
#include "store/migrate.h"

enum {
    FIRST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 1000,
    ASK_MS = 200,
    /* Without the broker for this long, it gives a standby the chance to do better. */
    CUT_OFF_MS = 6000,
    YIELD_MS = 2000,
    DRAIN_STEP_MS = 2,
    DRAIN_MS = 8000
};

struct attempt {
    struct tenure *tenure; /* NULL once it is not wanted */
    struct config *config;
    PGconn *connection;
    int found_version;
    bool refused;
    struct error error;
};

struct tenure {
    struct event_base *base;
    struct config *config;
    struct metrics *metrics;
    tenure_ended *ended;
    void *owner;
    struct timer *timer;
    int64_t pause_ms;
    bool has_connected;

    struct attempt *attempt;
    struct store *store;
    struct engine *engine;
    bool leaving; /* to connect afresh, or to stop */
    bool stopping;
    bool yielding;
    int64_t drain_until_ms;
};

static void drop(struct tenure *tenure)
{
    if (tenure->attempt)
        tenure->attempt->tenure = NULL;
    if (tenure->store)
        store_free(tenure->store);
    if (tenure->engine)
        engine_free(tenure->engine);
    tenure->attempt = NULL;
    tenure->store = NULL;
    tenure->engine = NULL;
    tenure->yielding = false;
    tenure->metrics->role = tenure->stopping ? ROLE_STOPPING : ROLE_CONNECTING;
    timer_stop(tenure->timer);
}

static void try_later(struct tenure *tenure)
{
    timer_within_ms(tenure->timer,
                    backoff_next_ms(&tenure->pause_ms, FIRST_PAUSE_MS, LONGEST_PAUSE_MS));
}

static void on_lost(void *owner, const struct error *error)
{
    struct tenure *tenure = owner;
    log_warning("lost PostgreSQL%s: %s", tenure->engine ? " and the lock, so stepping back" : "",
                error->text);
    tenure->metrics->store_disconnects++;
    drop(tenure);
    try_later(tenure);
}

static void on_refused(void *owner, const struct error *error, bool busy)
{
    (void)owner;
    if (busy)
        log_info("a row or table is locked in PostgreSQL, so trying again: %s", error->text);
    else
        log_error("PostgreSQL refused a statement, which will be tried again: %s", error->text);
}

static const struct store_handlers store_handlers = {on_lost, on_refused};

/* A connection that cannot write is given up, since a new one may reach a server that can. */
static void on_term(void *owner, const struct job *job)
{
    struct tenure *tenure = owner;
    if (job->refused || tenure->leaving) {
        tenure->leaving = true;
        try_later(tenure);
        return;
    }
    log_info("active as %s", tenure->config->name);
    tenure->pause_ms = 0;
    tenure->metrics->role = ROLE_ACTIVE;
    tenure->engine =
        engine_new(tenure->base, tenure->config, tenure->metrics, tenure->store, control_term(job));
    timer_within_ms(tenure->timer, ASK_MS);
}

static void on_standby_sought(void *owner, const struct job *job)
{
    struct tenure *tenure = owner;
    tenure->yielding = control_has_standby(job);
    timer_within_ms(tenure->timer, tenure->yielding ? 0 : ASK_MS);
}

static void review_term(struct tenure *tenure)
{
    if (engine_cut_off_ms(tenure->engine) < CUT_OFF_MS) {
        tenure->yielding = false;
        timer_within_ms(tenure->timer, ASK_MS);
    } else if (tenure->yielding) {
        log_warning("the broker is out of reach, so stepping back for the standby to try");
        drop(tenure);
        timer_within_ms(tenure->timer, YIELD_MS);
    } else {
        struct job *job = job_new(on_standby_sought, tenure);
        control_find_standby(job);
        store_submit(tenure->store, job);
    }
}

static void on_answer(void *owner, const struct job *job)
{
    struct tenure *tenure = owner;
    if (control_has_lock(job)) {
        struct job *begin = job_new(on_term, tenure);
        begin->once = true;
        control_begin_term(begin);
        store_submit(tenure->store, begin);
        return;
    }
    if (tenure->metrics->role == ROLE_CONNECTING) {
        log_info("standing by: another daemon named %s is active", tenure->config->name);
        tenure->metrics->role = ROLE_STANDBY;
    }
    timer_within_ms(tenure->timer, ASK_MS);
}

static void connect_and_migrate(void *task)
{
    struct attempt *attempt = task;
    struct error *error = &attempt->error;
    attempt->connection = session_connect(attempt->config, "delayd", &attempt->refused, error);
    if (attempt->connection && !(migrate_apply(attempt->connection, attempt->config,
                                               &attempt->found_version, &attempt->refused, error) &&
                                 store_configure(attempt->connection, error))) {
        PQfinish(attempt->connection);
        attempt->connection = NULL;
    }
}

static void use_attempt(struct tenure *tenure, struct attempt *attempt)
{
    tenure->attempt = NULL;
    if (attempt->connection) {
        if (attempt->found_version < migrate_latest())
            log_info("migrated schema %s to version %d", tenure->config->name, migrate_latest());
        tenure->has_connected = true;
        tenure->store = store_new(tenure->base, attempt->connection, &store_handlers, tenure);
        attempt->connection = NULL;
        timer_within_ms(tenure->timer, 0);
    } else if (attempt->refused && !tenure->has_connected) {
        log_error("cannot use PostgreSQL: %s", attempt->error.text);
        tenure->ended(tenure->owner, EX_CONFIG);
    } else {
        log_warning("cannot connect to PostgreSQL: %s", attempt->error.text);
        try_later(tenure);
    }
}

static void on_attempted(void *task)
{
    struct attempt *attempt = task;
    if (attempt->tenure)
        use_attempt(attempt->tenure, attempt);
    PQfinish(attempt->connection);
    config_release(attempt->config);
    free(attempt);
}

static bool has_left(struct tenure *tenure)
{
    if (tenure->engine && !engine_drain(tenure->engine)) {
        if (clock_monotonic_ms() < tenure->drain_until_ms)
            return false;
        log_warning("gave up waiting for the servers; what was in flight may be sent again");
    }
    drop(tenure);
    tenure->leaving = false;
    return true;
}

static void step(void *owner)
{
    struct tenure *tenure = owner;
    if (tenure->leaving && !has_left(tenure)) {
        timer_within_ms(tenure->timer, DRAIN_STEP_MS);
    } else if (tenure->stopping) {
        tenure->ended(tenure->owner, EXIT_SUCCESS);
    } else if (tenure->engine) {
        review_term(tenure);
    } else if (tenure->store) {
        struct job *job = job_new(on_answer, tenure);
        control_try_lock(job);
        store_submit(tenure->store, job);
    } else {
        tenure->attempt = xmalloc(sizeof *tenure->attempt);
        *tenure->attempt =
            (struct attempt){.tenure = tenure, .config = config_retain(tenure->config)};
        worker_start(tenure->base, connect_and_migrate, on_attempted, tenure->attempt);
    }
}

static void leave(struct tenure *tenure)
{
    if (!tenure->leaving)
        tenure->drain_until_ms = clock_monotonic_ms() + DRAIN_MS;
    tenure->leaving = true;
    timer_within_ms(tenure->timer, 0);
}

struct tenure *tenure_new(struct event_base *base, struct config *config, struct metrics *metrics,
                          tenure_ended *ended, void *owner)
{
    struct tenure *tenure = xmalloc(sizeof *tenure);
    *tenure = (struct tenure){.base = base,
                              .config = config_retain(config),
                              .metrics = metrics,
                              .ended = ended,
                              .owner = owner};
    tenure->timer = timer_new(base, step, tenure);
    timer_within_ms(tenure->timer, 0);
    return tenure;
}

void tenure_free(struct tenure *tenure)
{
    drop(tenure);
    timer_free(tenure->timer);
    config_release(tenure->config);
    free(tenure);
}

void tenure_reload(struct tenure *tenure, struct config *config)
{
    bool same_servers = config_same_servers(config, tenure->config);
    config_release(tenure->config);
    tenure->config = config_retain(config);
    if (!same_servers) {
        log_info("the servers or credentials have changed, so connecting afresh");
        leave(tenure);
    } else if (tenure->engine && !tenure->leaving) {
        engine_reload(tenure->engine, config);
    }
}

void tenure_scan(struct tenure *tenure)
{
    if (tenure->engine)
        engine_scan(tenure->engine);
}

void tenure_stop(struct tenure *tenure)
{
    tenure->stopping = true;
    tenure->metrics->role = ROLE_STOPPING;
    leave(tenure);
}
