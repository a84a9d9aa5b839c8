/* One thing at a time with the broker: amqp/client.h on a private loop, run until it answers.
 *
 * A call that fails leaves the cause in `closure`. Once the connection has been lost, blocked or
 * silent, every later call fails at once with that cause.
 */
#ifndef DELAYD_DELAYCTL_BROKER_H
#define DELAYD_DELAYCTL_BROKER_H

#include "amqp/declare.h"

enum {
    BROKER_PATIENCE_MS = 5000
};

/* All zeros is closed. */
struct broker {
    struct event_base *base;
    struct timer *deadline;
    struct link *link;
    struct channel *channel;
    bool timed_out;
    bool broken;
    struct closure closure;

    /* What has happened on the channel. */
    bool closed;
    int64_t queue_length;
    int64_t queue_consumers;
    bool confirmed;
    bool taken;
    struct message *arrival; /* the first delivery or return */
};

/* With ANY_NODE, the first that answers. broker_close() is needed after a failure too. */
bool broker_open(struct broker *broker, struct config *config, int node);
void broker_close(struct broker *broker);

/* Replaces `channel` with a new one. Make calls on it, and then wait for their answers. */
bool broker_begin(struct broker *broker);
bool broker_settle(struct broker *broker);

/* Passive declares. The second sets `queue_length` and `queue_consumers`. */
bool broker_find_exchange(struct broker *broker, const char *name);
bool broker_find_queue(struct broker *broker, const char *name);

/* Whether the last call failed with this reply code. */
bool broker_said(const struct broker *broker, int code);

/* Publishes on a new channel, and waits until a queue has taken the message. */
bool broker_publish(struct broker *broker, const struct publication *publication);

/* Waits for `arrival`. Giving up sets `timed_out`, and leaves the connection usable. */
bool broker_receive(struct broker *broker);

/* `closure` as an error. Always false. */
bool broker_error(const struct broker *broker, struct error *error);

#endif
