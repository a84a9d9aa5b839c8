/* Keeps a route's window filled from the store with what is due before the next scan. */
#ifndef DELAYD_STAGES_SPRINT_H
#define DELAYD_STAGES_SPRINT_H

#include "stages/route.h"

struct sprint *sprint_new(struct route *route);
void sprint_free(struct sprint *sprint);

/* Reads ahead, if there is room and anything may be left to read. */
void sprint_refill(struct sprint *sprint, int64_t now_ms);
bool sprint_is_reading(const struct sprint *sprint);

#endif
