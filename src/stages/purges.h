/* The purge rules, for messages that delayctl cannot reach: those in memory and in the tiers. */
#ifndef DELAYD_STAGES_PURGES_H
#define DELAYD_STAGES_PURGES_H

#include "stages/route.h"

#define PURGED_REASON "purged"

struct purges *purges_new(struct engine *engine);
void purges_free(struct purges *purges);

/* Replaces the rules with those of a control_read(). */
void purges_load(struct purges *purges, const struct job *job);
bool purges_match(const struct purges *purges, const struct route *route,
                  const struct message *message);

/* Whether delayctl may still be moving rows with this id, or lately was. */
bool purges_reach(const struct purges *purges, int64_t id, bool unswept_only);

#endif
