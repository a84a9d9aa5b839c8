#include "amqp/declare.h"

#include <assert.h>

#define CONSUMER_TAG "delayd"

static void add(struct arguments *arguments, const char *name, amqp_field_value_t value)
{
    assert(arguments->count < MAX_ARGUMENTS);
    arguments->entries[arguments->count++] = (amqp_table_entry_t){amqp_cstring_bytes(name), value};
}

void arguments_add_text(struct arguments *arguments, const char *name, const char *text)
{
    add(arguments, name,
        (amqp_field_value_t){.kind = AMQP_FIELD_KIND_UTF8,
                             .value.bytes = amqp_cstring_bytes(text)});
}

void arguments_add_integer(struct arguments *arguments, const char *name, int64_t integer)
{
    add(arguments, name, (amqp_field_value_t){.kind = AMQP_FIELD_KIND_I64, .value.i64 = integer});
}

void arguments_add_true(struct arguments *arguments, const char *name)
{
    add(arguments, name, (amqp_field_value_t){.kind = AMQP_FIELD_KIND_BOOLEAN, .value.boolean = 1});
}

amqp_table_t arguments_table(struct arguments *arguments)
{
    return arguments ? (amqp_table_t){arguments->count, arguments->entries} : amqp_empty_table;
}

static amqp_exchange_declare_t exchange_of(const char *name, const char *type)
{
    return (amqp_exchange_declare_t){
        .exchange = amqp_cstring_bytes(name), .type = amqp_cstring_bytes(type), .durable = 1};
}

void declare_exchange(struct channel *channel, const char *name, const char *type,
                      struct arguments *arguments)
{
    amqp_exchange_declare_t request = exchange_of(name, type);
    request.arguments = arguments_table(arguments);
    channel_call(channel, AMQP_EXCHANGE_DECLARE_METHOD, &request);
}

void declare_internal_exchange(struct channel *channel, const char *name, const char *type)
{
    amqp_exchange_declare_t request = exchange_of(name, type);
    request.internal = 1;
    channel_call(channel, AMQP_EXCHANGE_DECLARE_METHOD, &request);
}

void declare_delayed_exchange(struct channel *channel, const char *name, const char *routing_type)
{
    struct arguments arguments = {0};
    arguments_add_text(&arguments, "x-delayed-type", routing_type);
    declare_exchange(channel, name, DELAYED_EXCHANGE_TYPE, &arguments);
}

void declare_exchange_exists(struct channel *channel, const char *name)
{
    amqp_exchange_declare_t request = exchange_of(name, "direct");
    request.passive = 1;
    channel_call(channel, AMQP_EXCHANGE_DECLARE_METHOD, &request);
}

void declare_queue(struct channel *channel, const char *name, struct arguments *arguments)
{
    channel_call(channel, AMQP_QUEUE_DECLARE_METHOD,
                 &(amqp_queue_declare_t){.queue = amqp_cstring_bytes(name),
                                         .durable = 1,
                                         .arguments = arguments_table(arguments)});
}

void declare_private_queue(struct channel *channel, const char *name)
{
    channel_call(channel, AMQP_QUEUE_DECLARE_METHOD,
                 &(amqp_queue_declare_t){
                     .queue = amqp_cstring_bytes(name), .exclusive = 1, .auto_delete = 1});
}

void declare_queue_exists(struct channel *channel, const char *name)
{
    channel_call(channel, AMQP_QUEUE_DECLARE_METHOD,
                 &(amqp_queue_declare_t){.queue = amqp_cstring_bytes(name), .passive = 1});
}

void declare_binding(struct channel *channel, const char *queue, const char *exchange,
                     const char *key)
{
    channel_call(channel, AMQP_QUEUE_BIND_METHOD,
                 &(amqp_queue_bind_t){.queue = amqp_cstring_bytes(queue),
                                      .exchange = amqp_cstring_bytes(exchange),
                                      .routing_key = amqp_cstring_bytes(key)});
}

void declare_consumer(struct channel *channel, const char *queue, uint16_t prefetch)
{
    channel_call(channel, AMQP_BASIC_QOS_METHOD, &(amqp_basic_qos_t){.prefetch_count = prefetch});
    channel_call(channel, AMQP_BASIC_CONSUME_METHOD,
                 &(amqp_basic_consume_t){.queue = amqp_cstring_bytes(queue),
                                         .consumer_tag = amqp_cstring_bytes(CONSUMER_TAG)});
}

void declare_no_consumer(struct channel *channel)
{
    channel_call(channel, AMQP_BASIC_CANCEL_METHOD,
                 &(amqp_basic_cancel_t){.consumer_tag = amqp_cstring_bytes(CONSUMER_TAG)});
}
