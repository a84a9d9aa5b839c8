/* What the consumer sees: a stored message's properties and routing key as they are sent. */
#ifndef DELAYD_CORE_OUTGOING_H
#define DELAYD_CORE_OUTGOING_H

#include "core/buffer.h"
#include "core/error.h"
#include "core/message.h"
#include "core/settings.h"

#define ID_HEADER "delayd-id"

struct sender {
    const char *tag;   /* see message_name() */
    const char *login; /* the one user_id that the broker will accept; NULL to keep any */
    const struct route_config *route;
    size_t properties_limit;
};

/* All zeros to begin with, and reused from one message to the next. */
struct outgoing {
    const char *exchange;
    struct bytes routing_key;
    struct buffer properties;
    struct buffer headers;
};

/* `plugin_delay_ms` is the time left, for a message handed to the plugin, and otherwise 0.
 * The error says why the message can never be sent. */
bool outgoing_prepare(struct outgoing *outgoing, const struct sender *sender,
                      const struct message *message, int64_t plugin_delay_ms, struct error *error);
void outgoing_free(struct outgoing *outgoing);

#endif
