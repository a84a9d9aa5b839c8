/* What link.c, login.c and channel.c share. */
#ifndef DELAYD_AMQP_INTERNAL_H
#define DELAYD_AMQP_INTERNAL_H

#include <sys/queue.h>

#include "amqp/client.h"
#include "amqp/dial.h"
#include "runtime/timer.h"

enum {
    MAX_CHANNEL = 2047,
    /* Short, so that the broker soon hands a frozen daemon's queues to its standby. */
    HEARTBEAT_S = 2
};

enum link_state {
    LINK_WAITING,
    LINK_LOGGING_IN,
    LINK_UP,
    LINK_CLOSING,
    LINK_CLOSED
};

struct link {
    struct event_base *base;
    struct config *config;
    char *purpose;
    const struct link_handlers *handlers;
    void *owner;

    enum link_state state;
    int wanted_node;
    unsigned attempt;
    int64_t pause_ms;
    int64_t up_since_ms;
    int64_t heard_ms;
    int64_t worked_ms; /* `heard_ms` when it last went down, or when it was made */
    struct timer *timer;
    bool gathers_reads;
    int64_t read_us;
    struct timer *nap;
    struct dial *dial;
    struct bufferevent *stream;
    bool paused;
    bool blocked;
    int broker_version;
    size_t frame_max;
    unsigned channel_max;

    struct buffer scratch; /* frames on their way to the stream */
    amqp_pool_t pool;      /* the method being handled */
    LIST_HEAD(, channel) channels;
    struct channel *numbered[MAX_CHANNEL + 1];

    /* What a handler frees is only marked, and goes when the link's own code has unwound. */
    unsigned depth;
    bool freed;
    bool has_freed_channels;
};

/* Around anything that calls a handler. The link may be gone after link_leave(). */
void link_enter(struct link *link);
void link_leave(struct link *link);

void link_flush(struct link *link);
void link_send(struct link *link, uint16_t channel, uint32_t method, void *fields);

/* Answers connection.start and connection.tune. */
bool login_start(struct link *link, const amqp_connection_start_t *start, struct error *error);
void login_tune(struct link *link, const amqp_connection_tune_t *tune);

void channels_open(struct link *link);
void channels_lose(struct link *link, const struct closure *closure);

/* Releases the channels that were freed and are closed. */
void channels_reap(struct link *link);
bool channel_receive(struct channel *channel, const struct frame *frame, struct error *error);

#endif
