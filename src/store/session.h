/* Opening a connection to PostgreSQL. All of this blocks: the daemon calls it off the loop. */
#ifndef DELAYD_STORE_SESSION_H
#define DELAYD_STORE_SESSION_H

#include <libpq-fe.h>

#include "core/error.h"
#include "core/settings.h"

/* A connection whose search path is the schema, which need not exist yet. NULL on error;
 * `refused` then says that trying again will not help. */
PGconn *session_connect(const struct config *config, const char *program, bool *refused,
                        struct error *error);

/* Runs one statement with text parameters. The caller clears the result, which is NULL on error. */
PGresult *session_query(PGconn *connection, const char *sql, int count, const char *const *values,
                        struct error *error);

/* Runs any number of statements that take no parameters. */
bool session_run(PGconn *connection, const char *sql, struct error *error);

/* The result's error, or else the connection's, on one line. Always false. */
bool session_error(const PGconn *connection, const PGresult *result, struct error *error);

#endif
