#include "stages/counter.h"

#include <sys/param.h>

#include "runtime/clock.h"
#include "runtime/config.h"
#include "runtime/log.h"
#include "runtime/worker.h"
#include "stages/route.h"
#include "store/census.h"

enum {
    /* Also lets a daemon that has just started see to overdue messages first. */
    LEAST_PAUSE_MS = 2000,
    /* Counting takes at most this share of one of the server's cores. */
    PAUSE_PER_COUNTING = 100
};

struct counter {
    struct engine *engine; /* NULL once it has gone */
    struct config *config;
    bool counting;
    int64_t next_ms;

    /* The worker's, while it is counting. */
    PGconn *connection;
    struct headcount *counts;
    size_t count;
    int64_t took_ms;
    struct error error;
};

/* A count in parallel would take the server's cores from the messages that are due. */
static PGconn *connect_serial(const struct config *config, struct error *error)
{
    bool refused;
    PGconn *connection = session_connect(config, "delayd census", &refused, error);
    if (!connection || session_run(connection, "SET max_parallel_workers_per_gather = 0", error))
        return connection;
    PQfinish(connection);
    return NULL;
}

static void work(void *task)
{
    struct counter *counter = task;
    if (!counter->connection)
        counter->connection = connect_serial(counter->config, &counter->error);
    int64_t started_ms = clock_monotonic_ms();
    if (counter->connection &&
        !census_take(counter->connection, &counter->counts, &counter->count, &counter->error)) {
        PQfinish(counter->connection);
        counter->connection = NULL;
    }
    counter->took_ms = clock_monotonic_ms() - started_ms;
}

static void publish(const struct counter *counter)
{
    for (size_t i = 0; i < counter->engine->route_count; i++) {
        struct route *route = counter->engine->routes[i];
        struct headcount found = census_of(counter->counts, counter->count, route->id);
        int64_t *held = route->metrics->held;
        held[HOLDER_OUTBOX] = found.outbox;
        held[HOLDER_TIERS] = found.tiers;
        held[HOLDER_STORE] = found.store;
        held[HOLDER_PLUGIN] = found.plugin;
        held[HOLDER_FAILED] = found.failed;
    }
}

static void on_counted(void *task)
{
    struct counter *counter = task;
    if (counter->engine && counter->connection)
        publish(counter);
    else if (counter->engine)
        log_warning("cannot count the stored messages: %s", counter->error.text);
    free(counter->counts);
    counter->counts = NULL;
    counter->counting = false;
    counter->next_ms =
        clock_monotonic_ms() + MAX(LEAST_PAUSE_MS, counter->took_ms * PAUSE_PER_COUNTING);
    if (!counter->engine)
        counter_free(counter);
}

struct counter *counter_new(struct engine *engine)
{
    struct counter *counter = xmalloc(sizeof *counter);
    *counter = (struct counter){.engine = engine,
                                .config = config_retain(engine->config),
                                .next_ms = clock_monotonic_ms() + LEAST_PAUSE_MS};
    return counter;
}

void counter_free(struct counter *counter)
{
    counter->engine = NULL;
    if (counter->counting)
        return;
    PQfinish(counter->connection);
    config_release(counter->config);
    free(counter);
}

void counter_tick(struct counter *counter)
{
    if (counter->counting || clock_monotonic_ms() < counter->next_ms)
        return;
    counter->counting = true;
    worker_start(counter->engine->base, work, on_counted, counter);
}
