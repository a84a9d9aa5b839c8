/* The daemon's standing with PostgreSQL: connecting, standing by, or active with an engine. */
#ifndef DELAYD_DELAYD_TENURE_H
#define DELAYD_DELAYD_TENURE_H

#include <event2/event.h>

#include "runtime/metrics.h"

struct tenure;

/* Called once, when it has stopped, with the process's exit status. */
typedef void tenure_ended(void *owner, int status);

struct tenure *tenure_new(struct event_base *base, struct config *config, struct metrics *metrics,
                          tenure_ended *ended, void *owner);
void tenure_free(struct tenure *tenure);

/* For other servers or credentials, it drains and connects afresh. */
void tenure_reload(struct tenure *tenure, struct config *config);
void tenure_scan(struct tenure *tenure);
void tenure_stop(struct tenure *tenure);

#endif
