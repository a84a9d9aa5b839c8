/* Keeps the metrics' counts of stored messages up to date, off the loop and at a bounded cost. */
#ifndef DELAYD_STAGES_COUNTER_H
#define DELAYD_STAGES_COUNTER_H

#include "stages/engine.h"

struct counter *counter_new(struct engine *engine);
void counter_free(struct counter *counter);
void counter_tick(struct counter *counter);

#endif
