/* A non-blocking AMQP 0-9-1 client whose connections and channels reopen themselves.
 *
 * Handlers are called from the loop, never from inside a call made here. They may use any channel
 * and free any channel or link, their own too. Nothing here logs: the owners decide what to say.
 */
#ifndef DELAYD_AMQP_CLIENT_H
#define DELAYD_AMQP_CLIENT_H

#include <event2/event.h>

#include "amqp/codec.h"
#include "core/error.h"
#include "core/message.h"
#include "core/settings.h"

struct link;
struct channel;

/* Why a link or a channel is down. */
struct closure {
    int code;        /* the broker's reply code; 0 if it gave none */
    uint32_t method; /* the method that it objected to, or 0 */
    bool whole_link; /* the connection went, not just this channel */
    struct error why;
};

/* Any handler may be NULL. */
struct link_handlers {
    void (*on_up)(void *owner);
    /* Also after each failed attempt to connect. */
    void (*on_down)(void *owner, const struct closure *closure, bool was_up);
    /* The broker's memory or disk alarm went on, with its reason, or off, with NULL. */
    void (*on_blocked)(void *owner, const char *reason);
    /* There may be room again where link_has_room() said no. */
    void (*on_room)(void *owner);
};

enum {
    ANY_NODE = -1
};

/* Connects to one node of `config`, or to each in turn. `purpose` names the connection at the
 * broker. The link holds a reference to the configuration. */
struct link *link_new(struct event_base *base, struct config *config, int node, const char *purpose,
                      const struct link_handlers *handlers, void *owner);

/* Drops the connection at once. Its channels must have been freed. */
void link_free(struct link *link);

/* Says goodbye to the broker and stays down. Call it again and again: it is true once that is
 * answered, or if the link is blocked and so never will be. */
bool link_close(struct link *link);
bool link_is_up(const struct link *link);
bool link_is_blocked(const struct link *link);

/* How long it is since the broker was last heard on it, logged in. Paused time does not count. */
int64_t link_silence_ms(const struct link *link);

/* Up, not blocked, and without too much still to be written. */
bool link_has_room(const struct link *link);

/* Stops or resumes reading, which is the only way to bound deliveries in bytes. */
void link_pause(struct link *link, bool paused);

/* The node in use, or being tried. */
const struct node_config *link_node(const struct link *link);

/* From now on, a busy stream of deliveries is read up to a millisecond late, in fewer pieces. */
void link_gather_reads(struct link *link);

/* Whether it logs in to that node with its certificate, and not with a name and password. */
bool link_uses_certificate(const struct link *link);

/* 100 times the major version and the minor one, as the broker last gave them; else 0. */
int link_broker_version(const struct link *link);

/* The most bytes of properties that a publish may have: more would close the connection. */
size_t link_properties_limit(const struct link *link);

/* Valid during the call. */
struct envelope {
    struct bytes exchange;
    bool redelivered;
    int return_code; /* 0 for a delivery */
};

struct channel_handlers {
    /* The channel is open: ask for what it needs with channel_call(). */
    void (*on_open)(void *owner, struct channel *channel);
    /* Each answer to a channel_call(), decoded; valid during the call. */
    void (*on_reply)(void *owner, uint32_t method, const void *reply);
    /* Everything asked for in on_open has been granted. */
    void (*on_ready)(void *owner);
    /* It will reopen after a pause. The broker's cancelling a consumer also closes it. */
    void (*on_close)(void *owner, const struct closure *closure);
    /* A delivery, whose tag is the message's `tag`, or a return. The owner frees the message. */
    void (*on_message)(void *owner, const struct envelope *envelope, struct message *message);
    /* Publishes from `first` to `last` that were not yet confirmed are now taken, or refused. */
    void (*on_confirm)(void *owner, uint64_t first, uint64_t last, bool taken);
};

/* Opens whenever the link is up; in confirm mode if there is an on_confirm. */
struct channel *channel_new(struct link *link, const struct channel_handlers *handlers,
                            void *owner);

/* Closes it after what has been written. No handler is called again. */
void channel_free(struct channel *channel);

/* These three, like channel_free(), accept NULL. An open channel takes calls. */
bool channel_is_open(const struct channel *channel);
bool channel_is_ready(const struct channel *channel);

/* Ready, with every call answered. */
bool channel_is_settled(const struct channel *channel);

/* It has been refused a publish, and should be replaced once nothing is unconfirmed on it. A
 * channel that first uses a quorum queue while its leader is away can go on being refused for good.
 */
bool channel_is_spoilt(const struct channel *channel);

/* Sends a method that has an answer. Calls need not wait for each other. */
void channel_call(struct channel *channel, uint32_t method, void *request);

/* Acknowledges every delivery up to `tag`. */
void channel_ack(struct channel *channel, uint64_t tag);

/* Only on a ready channel. Returns the number that on_confirm will give it. */
uint64_t channel_publish(struct channel *channel, const struct publication *publication);

#endif
