/* Polls the store for what operators and applications have done. The poll is also the heartbeat
 * that keeps the lock, and it needs no NOTIFY, which would serialise the applications' commits. */
#ifndef DELAYD_STAGES_WATCH_H
#define DELAYD_STAGES_WATCH_H

#include "stages/engine.h"

struct watch *watch_new(struct engine *engine);
void watch_free(struct watch *watch);
void watch_tick(struct watch *watch);

/* Tells the store of the engine's configuration, and starts the routes that are new in it. */
void watch_register(struct watch *watch);

/* Every route of the configuration has been started. */
bool watch_is_current(const struct watch *watch);

#endif
