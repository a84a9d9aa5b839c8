/* The read-only HTTP endpoints: /metrics, /healthz, /readyz and /status. */
#ifndef DELAYD_RUNTIME_HTTP_H
#define DELAYD_RUNTIME_HTTP_H

#include <event2/event.h>

#include "runtime/metrics.h"

struct http;

/* Whether http_listen() understands `address`. Nothing is bound. */
bool http_check_address(const char *address, struct error *error);

/* `metrics` must outlive the server. NULL on error. */
struct http *http_listen(struct event_base *base, const char *address,
                         const struct metrics *metrics, struct error *error);
void http_close(struct http *http);

#endif
