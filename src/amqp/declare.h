/* The calls that set up a channel, over channel_call(). Everything declared is durable. */
#ifndef DELAYD_AMQP_DECLARE_H
#define DELAYD_AMQP_DECLARE_H

#include "amqp/client.h"

#define DELAYED_EXCHANGE_TYPE "x-delayed-message"

enum {
    MAX_ARGUMENTS = 8
};

/* All zeros is none. Text is borrowed. */
struct arguments {
    amqp_table_entry_t entries[MAX_ARGUMENTS];
    int count;
};

void arguments_add_text(struct arguments *arguments, const char *name, const char *text);
void arguments_add_integer(struct arguments *arguments, const char *name, int64_t integer);
void arguments_add_true(struct arguments *arguments, const char *name);
amqp_table_t arguments_table(struct arguments *arguments);

/* `arguments` may be NULL. */
void declare_exchange(struct channel *channel, const char *name, const char *type,
                      struct arguments *arguments);
void declare_internal_exchange(struct channel *channel, const char *name, const char *type);
void declare_delayed_exchange(struct channel *channel, const char *name, const char *routing_type);
void declare_queue(struct channel *channel, const char *name, struct arguments *arguments);

/* The exception: it goes with its consumer or its connection. */
void declare_private_queue(struct channel *channel, const char *name);
void declare_binding(struct channel *channel, const char *queue, const char *exchange,
                     const char *key);
void declare_consumer(struct channel *channel, const char *queue, uint16_t prefetch);
void declare_no_consumer(struct channel *channel);

/* Passive: the channel closes with 404 if it is missing. A queue's answer has its length. */
void declare_exchange_exists(struct channel *channel, const char *name);
void declare_queue_exists(struct channel *channel, const char *name);

#endif
