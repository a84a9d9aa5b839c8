/* A bundle is many messages of one route in the body of one broker message.
 *
 * Version 1, big-endian:
 *   "DLYB", version (1), id (8), route name (1 + n)
 *   for each message: id (8), received_ms (8), due_ms (8), routing key (1 + n),
 *                     properties (4 + n), body (4 + n)
 *   SHA-256 of all the above (32)
 */
#ifndef DELAYD_CORE_BUNDLE_H
#define DELAYD_CORE_BUNDLE_H

#include "core/buffer.h"
#include "core/error.h"
#include "core/message.h"

enum {
    BUNDLE_BYTES = 1024 * 1024
};

void bundle_begin(struct buffer *bundle, int64_t id, const char *route);

/* Whether the ended bundle would be within BUNDLE_BYTES with this message in it. */
bool bundle_has_room(const struct buffer *bundle, const struct message *message);
void bundle_add(struct buffer *bundle, const struct message *message);
void bundle_end(struct buffer *bundle);

/* Everything points into the body that was opened. */
struct bundle {
    int64_t id;
    struct bytes route;
    struct reader members;
};

/* Checks all of it, so that no member is read from a bundle that is damaged further on. */
bool bundle_open(struct bytes body, struct bundle *bundle, struct error *error);
bool bundle_next(struct bundle *bundle, struct message *view);

#endif
