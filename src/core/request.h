/* What a producer's headers ask for. */
#ifndef DELAYD_CORE_REQUEST_H
#define DELAYD_CORE_REQUEST_H

#include "core/error.h"
#include "core/field.h"
#include "core/message.h"
#include "core/settings.h"

#define RETRY_HEADER "delayd-retry"

enum {
    NAME_BYTES = 255, /* of a key or a group */
    GROUP_MEMBERS = 1000
};

enum action {
    ACTION_NONE, /* it has no key */
    ACTION_REPLACE,
    ACTION_IF_NEW,
    ACTION_CANCEL,
    ACTION_DONE
};

/* A name given as a number is spelt out in `digits`, so a request must not be copied. */
struct request {
    int64_t due_ms;
    enum action action;
    struct bytes key;
    int64_t recheck_ms;
    struct bytes group;
    int64_t group_seq;
    int64_t group_size;
    char digits[24];
};

/* Reads a message whose `received_ms` is set. One from the outbox is `given` its due time and key
 * in its own fields, and its headers then supply only the rest. The error is a reason to fail it.
 */
bool request_read(const struct message *message, bool given, const struct route_config *route,
                  int64_t max_delay_ms, struct request *request, struct error *error);

/* Whether a header is one of those read here, which consumers do not see. */
bool request_has_header(struct bytes name);
const char *request_action_name(enum action action);

/* How often a backoff route has already sent a message with these headers. */
bool request_retries(struct bytes headers, int64_t *retries, struct error *error);

/* The queue that rejected a message, provided that the route may return it there. */
bool request_return_queue(struct bytes headers, const struct route_config *route,
                          struct bytes *queue, struct error *error);

#endif
