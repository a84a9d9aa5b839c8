/* Why a route waits and what to do about it, as status and doctor both tell it. */
#ifndef DELAYD_DELAYCTL_HEALTH_H
#define DELAYD_DELAYCTL_HEALTH_H

#include "store/admin_routes.h"

#define HEALTH_NO_DAEMON "no daemon"
#define HEALTH_FAILED_REMEDY "see why with delayctl failed list, then retry or drop them"

enum {
    /* A daemon reports every few seconds. */
    HEALTH_SILENCE_MS = 30000
};

/* NULL if it does not wait. The text may live in the daemon's report. */
const char *health_wait(const struct admin_route *route, const struct admin_daemon *daemon);
const char *health_remedy(const char *wait);

/* A JSON string that is safe to print, of any text. */
NEVER_NULL json_t *health_text(const char *text);

#endif
