/* Claims the keyed messages in a route's line, so that no caller can be told they were cancelled.
 */
#ifndef DELAYD_STAGES_CLAIMS_H
#define DELAYD_STAGES_CLAIMS_H

#include "stages/route.h"

struct claims *claims_new(struct route *route, struct message_list *line);
void claims_free(struct claims *claims);

/* Claims what has just joined the line, from `first` on. On the answer, each is flagged as claimed
 * or leaves the line. */
void claims_make(struct claims *claims, const struct message *first);

/* Nothing may join the line meanwhile. */
bool claims_are_busy(const struct claims *claims);

#endif
