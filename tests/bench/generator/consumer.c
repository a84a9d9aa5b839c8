#include <string.h>

#include "core/alloc.h"
#include "core/message.h"
#include "link.h"
#include "runtime/clock.h"
#include "sides.h"
#include "tally.h"

enum {
    PREFETCH = 2000,
    PREFETCH_BYTES = 64 << 20,
    BODY_BYTES = 128 << 20,
    UNREAD_BATCH_BYTES = 128 << 20,
    LULL_US = 200000,
    /* Each ack costs a quorum queue a log entry, so they are gathered for this long. */
    ACK_PAUSE_US = 20000
};

struct consumer {
    struct tally *tally;
    struct link link;
    int64_t prefetch;
    /* The delivery being read. */
    uint64_t tag;
    bool redelivered, is_batch;
    char *body;
    size_t body_bytes, read_bytes;
    /* Each `tag` is its time of arrival, and `flags` says that it was redelivered. */
    struct message_list batches;
    /* What is yet to be answered. */
    uint64_t accepted_tag;
    int64_t unanswered, answered_us;
};

static void read_batch(struct consumer *consumer, const struct message *batch)
{
    json_t *records = json_loadb((const char *)batch->body.data, batch->body.size, 0, NULL);
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *body = json_object_get(json_array_get(records, i), "body");
        tally_receive(consumer->tally, json_string_value(body), json_string_length(body),
                      batch->flags, (int64_t)batch->tag);
    }
    json_decref(records);
}

static void read_batches(struct consumer *consumer)
{
    for (struct message *batch; (batch = message_list_take(&consumer->batches)); free(batch))
        read_batch(consumer, batch);
}

/* Parsing is slower than delayd sends, so it waits for a lull: otherwise it is what gets timed. */
static void receive_batch(struct consumer *consumer, int64_t now_us)
{
    message_list_append(
        &consumer->batches,
        message_copy(&(struct message){.tag = (uint64_t)now_us,
                                       .flags = consumer->redelivered,
                                       .body = bytes_at(consumer->body, consumer->body_bytes)}));
    if (consumer->batches.cost_bytes > UNREAD_BATCH_BYTES)
        read_batches(consumer);
}

static void finish_delivery(struct consumer *consumer)
{
    int64_t now_us = clock_wall_us();
    consumer->unanswered++;
    if (consumer->is_batch) {
        receive_batch(consumer, now_us);
    } else if (!tally_receive(consumer->tally, consumer->body, consumer->body_bytes,
                              consumer->redelivered, now_us)) {
        link_add_method(&consumer->link, AMQP_BASIC_REJECT_METHOD,
                        &(amqp_basic_reject_t){.delivery_tag = consumer->tag});
        return;
    }
    consumer->accepted_tag = consumer->tag;
}

static bool begin_content(struct consumer *consumer, const amqp_frame_t *frame)
{
    const amqp_basic_properties_t *properties = frame->payload.properties.decoded;
    if (frame->payload.properties.body_size > BODY_BYTES)
        return false;
    consumer->is_batch = (properties->_flags & AMQP_BASIC_CONTENT_TYPE_FLAG) &&
                         properties->content_type.len == strlen(BATCH_TYPE) &&
                         !memcmp(properties->content_type.bytes, BATCH_TYPE, strlen(BATCH_TYPE));
    consumer->body_bytes = frame->payload.properties.body_size;
    consumer->read_bytes = 0;
    return true;
}

static bool take_frame(struct consumer *consumer, const amqp_frame_t *frame)
{
    if (frame->frame_type == AMQP_FRAME_METHOD) {
        if (frame->payload.method.id == AMQP_BASIC_DELIVER_METHOD) {
            const amqp_basic_deliver_t *deliver = frame->payload.method.decoded;
            consumer->tag = deliver->delivery_tag;
            consumer->redelivered = deliver->redelivered;
        }
        return true;
    }
    if (frame->frame_type == AMQP_FRAME_HEADER) {
        if (!begin_content(consumer, frame))
            return false;
    } else {
        amqp_bytes_t part = frame->payload.body_fragment;
        if (part.len > consumer->body_bytes - consumer->read_bytes)
            return false;
        memcpy(consumer->body + consumer->read_bytes, part.bytes, part.len);
        consumer->read_bytes += part.len;
    }
    if (consumer->read_bytes == consumer->body_bytes)
        finish_delivery(consumer);
    return true;
}

static bool answer(struct consumer *consumer)
{
    if (consumer->accepted_tag)
        link_add_method(&consumer->link, AMQP_BASIC_ACK_METHOD,
                        &(amqp_basic_ack_t){.delivery_tag = consumer->accepted_tag, .multiple = 1});
    consumer->accepted_tag = 0;
    consumer->unanswered = 0;
    consumer->answered_us = clock_monotonic_us();
    return link_flush(&consumer->link);
}

static bool subscribe(struct consumer *consumer)
{
    const struct names *queues = &consumer->tally->options->queues;
    amqp_connection_state_t connection = consumer->link.connection;
    if (!amqp_basic_qos(connection, LINK_CHANNEL, 0, (uint16_t)consumer->prefetch, 0))
        return false;
    for (size_t i = 0; i < queues->count; i++)
        if (!amqp_basic_consume(connection, LINK_CHANNEL, amqp_cstring_bytes(queues->items[i]),
                                amqp_empty_bytes, 0, 0, 0, amqp_empty_table))
            return false;
    return true;
}

static bool consume_on_link(struct consumer *consumer)
{
    consumer->accepted_tag = 0;
    consumer->tally->consuming = true;
    while (!consumer->tally->stop) {
        amqp_frame_t frame;
        enum link_result result = link_read(&consumer->link, &frame, ACK_PAUSE_US);
        if (result == LINK_BROKEN || (result == LINK_FRAME && !take_frame(consumer, &frame)))
            return false;
        const struct message *last = consumer->batches.last;
        if (last && clock_wall_us() - (int64_t)last->tag > LULL_US)
            read_batches(consumer);
        bool is_time = consumer->unanswered * 4 >= consumer->prefetch ||
                       (!link_has_input(&consumer->link) &&
                        clock_monotonic_us() - consumer->answered_us >= ACK_PAUSE_US);
        if (is_time && !answer(consumer))
            return false;
    }
    /* A clean close, so that the last acks count. */
    if (answer(consumer))
        amqp_connection_close(consumer->link.connection, AMQP_REPLY_SUCCESS);
    return true;
}

void *consumer_run(void *shared)
{
    struct tally *tally = shared;
    int64_t fit = PREFETCH_BYTES / tally->options->size;
    struct consumer consumer = {.tally = tally,
                                .link = {.urls = &tally->options->urls},
                                .prefetch = fit < PREFETCH ? fit : PREFETCH,
                                .body = xmalloc(BODY_BYTES)};
    while (!tally->stop) {
        if (link_open(&consumer.link) && subscribe(&consumer))
            tally->consumer_breaks += !consume_on_link(&consumer);
        link_close(&consumer.link);
        read_batches(&consumer);
    }
    free(consumer.body);
    return NULL;
}
