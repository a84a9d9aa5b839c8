/* Housekeeping in bounded steps: expiring groups, forgetting keys, and reporting to delayctl. */
#ifndef DELAYD_STAGES_CHORES_H
#define DELAYD_STAGES_CHORES_H

#include "stages/engine.h"

struct chores *chores_new(struct engine *engine);
void chores_free(struct chores *chores);
void chores_tick(struct chores *chores);

#endif
