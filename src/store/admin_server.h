/* PostgreSQL itself: the settings that delayd's promises rest on, and the rights of each role. */
#ifndef DELAYD_STORE_ADMIN_SERVER_H
#define DELAYD_STORE_ADMIN_SERVER_H

#include "store/admin_query.h"

struct admin_health {
    bool fsync;
    bool full_page_writes;
    bool synchronous_commit; /* by default, as an application's session would have it */
    bool autovacuum;
    bool synchronous_replicas;
    int64_t replicas;
    bool owns_schema;
    int64_t public_grants;
    int64_t oldest_transaction_ms; /* of those that this login may see */
    int64_t oldest_transaction_pid;
    int64_t open_purges; /* begun a while ago, and not ended */
};

bool admin_read_health(struct admin *admin, struct admin_health *health, struct error *error);

enum admin_role {
    ADMIN_ROLE_NONE,
    ADMIN_ROLE_OWNER,
    ADMIN_ROLE_APPLICATION,
    ADMIN_ROLE_READER
};

/* Appends the statements that give a login its role, one on each line. Needs no connection. */
void admin_write_grants(struct buffer *out, enum admin_role role, const char *schema,
                        const char *login);

#endif
