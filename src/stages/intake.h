/* Reads a route's intake queue, and works out when each message arrived there. */
#ifndef DELAYD_STAGES_INTAKE_H
#define DELAYD_STAGES_INTAKE_H

#include "stages/route.h"

struct intake *intake_new(struct route *route);
void intake_free(struct intake *intake);
void intake_reconcile(struct intake *intake);
void intake_declare(struct intake *intake);

/* Returns whether the intake has been busy or held up, and so may be falling behind. */
bool intake_tick(struct intake *intake);
bool intake_is_ready(const struct intake *intake);
bool intake_is_quiet(const struct intake *intake);

#endif
