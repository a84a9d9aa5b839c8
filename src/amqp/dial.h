/* From a node's name to a bufferevent that is connecting to it, with TLS if its URL asks. */
#ifndef DELAYD_AMQP_DIAL_H
#define DELAYD_AMQP_DIAL_H

#include <event2/bufferevent.h>

#include "core/error.h"
#include "core/settings.h"

struct dial;

/* The owner takes `stream`, which is NULL on error. The dial is gone once this is called. */
typedef void dial_done(void *owner, struct bufferevent *stream, const struct error *error);

/* `turn` picks among the addresses of a name that has several. */
struct dial *dial_start(struct event_base *base, struct config *config,
                        const struct node_config *node, unsigned turn, dial_done *done,
                        void *owner);
void dial_abandon(struct dial *dial);

/* Why a stream reported an error or its end. */
void dial_explain(struct bufferevent *stream, short what, struct error *error);

#endif
