/* The daemon's one connection to PostgreSQL, which holds the lock and never blocks.
 *
 * Jobs run one after another and their owners hear in that order, so a job sees exactly the
 * effects of those whose owners have heard before. The stages rely on this.
 */
#ifndef DELAYD_STORE_STORE_H
#define DELAYD_STORE_STORE_H

#include <event2/event.h>

#include "core/error.h"
#include "store/job.h"

struct store;

struct store_handlers {
    /* The connection is gone, and with it the lock. This, and no job's `done`, may free the store.
     */
    void (*on_lost)(void *owner, const struct error *error);
    /* The server refused a job, which will be tried again. `busy`: only for a locked row. */
    void (*on_refused)(void *owner, const struct error *error, bool busy);
};

/* Readies a connection from session_connect() for store_new(). This blocks. */
bool store_configure(PGconn *connection, struct error *error);

/* Takes over the connection. */
struct store *store_new(struct event_base *base, PGconn *connection,
                        const struct store_handlers *handlers, void *owner);

/* Unfinished jobs are dropped unheard. */
void store_free(struct store *store);

/* Takes over the job. */
void store_submit(struct store *store, struct job *job);

/* Whether the server answered recently enough that no standby can have taken the lock. */
bool store_is_fresh(const struct store *store);

/* Whether some job has been refused several times and still waits. */
bool store_is_failing(const struct store *store);

#endif
