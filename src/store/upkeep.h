/* Housekeeping, each piece a bounded step. */
#ifndef DELAYD_STORE_UPKEEP_H
#define DELAYD_STORE_UPKEEP_H

#include "store/job.h"

/* Deletes superseded rows, and keys and fingerprints that expired from `from_ms` on. */
void upkeep_forget(struct job *job, int64_t from_ms, int64_t now_ms);

/* The next `from_ms`: the `now_ms` that was given, unless there is more to do. */
int64_t upkeep_forgotten_through(const struct job *job);

/* Asks to fail a route's incomplete groups that expired from `from_ms` to `through_ms`. */
void upkeep_add_route(struct rows *routes, int route, int64_t from_ms, int64_t through_ms);
void upkeep_expire_groups(struct job *job, struct rows *routes, int64_t now_ms);
struct answer upkeep_groups_answer(const struct job *job);

/* `next_ms` is the expiry of the first group that is over but was not failed, or 0. */
bool upkeep_next_route(struct answer *answer, int *route, int64_t *failed, int64_t *next_ms);

/* Deletes purge rules that can no longer match, and the counts of bundles that were to return
 * before `overdue_ms`. */
void upkeep_prune(struct job *job, int64_t rule_age_ms, int64_t overdue_ms);

/* How many messages those bundles held. */
int64_t upkeep_missing(const struct job *job);

void upkeep_report(struct job *job, const char *status);

#endif
