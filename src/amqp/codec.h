/* AMQP frames. rabbitmq-c encodes and decodes methods; content stays raw bytes, because the broker
 * delivers headers that are larger and deeper than rabbitmq-c will read. */
#ifndef DELAYD_AMQP_CODEC_H
#define DELAYD_AMQP_CODEC_H

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#else
#include <amqp.h>
#endif

#include "core/buffer.h"
#include "core/error.h"

enum {
    FRAME_HEAD_BYTES = 7,
    FRAME_OVERHEAD_BYTES = FRAME_HEAD_BYTES + 1,
    CONTENT_HEAD_BYTES = 12,
    /* The most that a broker can be set to accept as one message. */
    CONTENT_LIMIT_BYTES = 512 * 1024 * 1024
};

struct frame {
    uint8_t type;
    uint16_t channel;
    struct bytes payload;
};

/* The size of the whole frame that begins with `head`; 0 if no broker would send it. */
size_t frame_size(const uint8_t head[FRAME_HEAD_BYTES]);

/* `bytes` is one frame exactly. What these three give points into their input, or the pool. */
bool frame_decode(struct bytes bytes, struct frame *frame, struct error *error);
bool frame_decode_method(struct bytes payload, amqp_pool_t *pool, amqp_method_t *method,
                         struct error *error);
bool frame_decode_content_head(struct bytes payload, size_t *body_size, struct bytes *properties,
                               struct error *error);

struct publication {
    const char *exchange;
    struct bytes routing_key;
    bool mandatory;
    struct bytes properties;
    struct bytes body;
};

void frame_add_heartbeat(struct buffer *out);
void frame_add_method(struct buffer *out, uint16_t channel, uint32_t method, void *fields);
void frame_add_publication(struct buffer *out, uint16_t channel,
                           const struct publication *publication, size_t frame_max);

static inline struct bytes bytes_from_amqp(amqp_bytes_t bytes)
{
    return bytes.bytes ? bytes_at(bytes.bytes, bytes.len) : bytes_of("");
}

#endif
