/* The lock, the routes, and what operators and applications have changed behind the daemon's back.
 */
#ifndef DELAYD_STORE_CONTROL_H
#define DELAYD_STORE_CONTROL_H

#include "core/settings.h"
#include "store/job.h"

void control_try_lock(struct job *job);
bool control_has_lock(const struct job *job);

void control_find_standby(struct job *job);
bool control_has_standby(const struct job *job);

struct term {
    char tag[16];
    int64_t id_base; /* every id above it is free */
};

void control_begin_term(struct job *job);
struct term control_term(const struct job *job);

/* Puts the configuration's routes and limits in force. */
void control_register(struct job *job, const struct config *config);

/* Reads the routes and the purge rules, giving new rules `last_id` as their bound. */
void control_read(struct job *job, int64_t last_id);

struct route_row {
    int id;
    const char *name;
    bool paused;
    bool retired;
    bool has_lane;
};

struct purge_row {
    int route; /* 0 for all */
    int64_t last_id;
    bool swept;
    struct bytes filter;
};

struct answer control_routes_answer(const struct job *job);
bool control_next_route(struct answer *answer, struct route_row *row);
struct answer control_purges_answer(const struct job *job);
bool control_next_purge(struct answer *answer, struct purge_row *row);

/* Looks for changes since `snapshot`, which is NULL the first time. */
void control_poll(struct job *job, const char *snapshot);

struct news {
    int64_t version; /* differs when control_read() would give something new */
    const char *snapshot;
    struct answer outboxes;
};

struct news control_news(const struct job *job);

/* A route with new rows in the outbox, and the oldest transaction among them. */
bool control_next_outbox(struct news *news, int *route, int64_t *txid);

#endif
