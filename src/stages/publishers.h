/* The connections on which delayd publishes: one for its own queues, and some for routes' targets.
 */
#ifndef DELAYD_STAGES_PUBLISHERS_H
#define DELAYD_STAGES_PUBLISHERS_H

#include "stages/engine.h"

struct publishers *publishers_new(struct engine *engine);

/* Their channels must have been freed. */
void publishers_free(struct publishers *publishers);

/* For marks, tiers and whatever else goes to delayd's own queues. */
struct link *publishers_own(const struct publishers *publishers);

/* For one more route, which keeps it. */
struct link *publishers_allot(struct publishers *publishers);

bool publishers_are_up(const struct publishers *publishers);

/* An alarm holds for them all, but the broker tells only those that publish during it. */
bool publishers_are_blocked(const struct publishers *publishers);

/* Says goodbye, and returns whether that is over. */
bool publishers_close(struct publishers *publishers);

#endif
