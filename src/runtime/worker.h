/* Runs a call that has no non-blocking form, such as resolving a name, on a thread of its own. */
#ifndef DELAYD_RUNTIME_WORKER_H
#define DELAYD_RUNTIME_WORKER_H

#include <event2/event.h>
#include <stdbool.h>

/* `work` may touch nothing that the loop does. `done` then runs on the loop. There is no
 * cancelling: an owner that goes away first leaves `done` to clean up. */
void worker_start(struct event_base *base, void (*work)(void *task), void (*done)(void *task),
                  void *task);

/* Whether any `done` has yet to run. The event base must outlive them all. */
bool worker_any_running(void);

#endif
