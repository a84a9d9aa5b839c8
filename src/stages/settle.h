/* Records what became of a route's messages. Each call takes over one that was taken from the
 * window, and releases it when the store has committed. */
#ifndef DELAYD_STAGES_SETTLE_H
#define DELAYD_STAGES_SETTLE_H

#include "stages/route.h"

struct settle *settle_new(struct route *route);
void settle_free(struct settle *settle);

/* Deleted, or due again if it is to be rechecked. */
void settle_delivered(struct settle *settle, struct message *message);

/* Tried again after a pause, or failed once its attempts are used up; its group goes with it. */
void settle_refused(struct settle *settle, struct message *message, const char *reason);

/* Failed, and its group with it, since trying again would not help. */
void settle_unsendable(struct settle *settle, struct message *message, const char *reason);

/* Failed by itself, without having been tried. */
void settle_withheld(struct settle *settle, struct message *message, const char *reason);

size_t settle_count(const struct settle *settle);

/* Nothing may be sent meanwhile, since it could be a member that must now wait. */
bool settle_is_moving_group(const struct settle *settle);

#endif
