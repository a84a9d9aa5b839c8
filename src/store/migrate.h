/* The migrations in sql/, which are built in. These calls block. */
#ifndef DELAYD_STORE_MIGRATE_H
#define DELAYD_STORE_MIGRATE_H

#include "store/session.h"

/* The schema version that this release needs. */
int migrate_latest(void);

/* The version found, 0 for none. Fails, with `refused` set, for a schema that is newer than this
 * release or was recorded for another vhost. */
bool migrate_check(PGconn *connection, const struct config *config, int *version, bool *refused,
                   struct error *error);

/* Checks as above, applies what is missing in one transaction, and makes the routes known.
 * `version` is the one that it found. */
bool migrate_apply(PGconn *connection, const struct config *config, int *version, bool *refused,
                   struct error *error);

#endif
