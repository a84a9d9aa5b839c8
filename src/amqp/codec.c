#include "amqp/codec.h"

#include <assert.h>
#include <sys/param.h>

enum {
    /* The methods sent here hold a few names, short tables and a password. */
    METHOD_BYTES = 32 * 1024,
    /* Far above frame_max, which the broker does not keep to when it adds headers. */
    PAYLOAD_LIMIT_BYTES = 16 * 1024 * 1024
};

size_t frame_size(const uint8_t head[FRAME_HEAD_BYTES])
{
    struct reader reader = reader_of(bytes_at(head + 3, 4));
    uint64_t size = reader_number(&reader, 4);
    bool known = head[0] == AMQP_FRAME_METHOD || head[0] == AMQP_FRAME_HEADER ||
                 head[0] == AMQP_FRAME_BODY || head[0] == AMQP_FRAME_HEARTBEAT;
    return known && size <= PAYLOAD_LIMIT_BYTES ? size + FRAME_OVERHEAD_BYTES : 0;
}

bool frame_decode(struct bytes bytes, struct frame *frame, struct error *error)
{
    struct reader reader = reader_of(bytes);
    frame->type = (uint8_t)reader_number(&reader, 1);
    frame->channel = (uint16_t)reader_number(&reader, 2);
    frame->payload = reader_sized(&reader, 4);
    return (reader_number(&reader, 1) == AMQP_FRAME_END && reader.rest.size == 0) ||
           error_set(error, "a frame has no end mark");
}

bool frame_decode_method(struct bytes payload, amqp_pool_t *pool, amqp_method_t *method,
                         struct error *error)
{
    struct reader reader = reader_of(payload);
    method->id = (amqp_method_number_t)reader_number(&reader, 4);
    amqp_bytes_t fields = {reader.rest.size, (void *)reader.rest.data};
    int status = amqp_decode_method(method->id, pool, fields, &method->decoded);
    return status == AMQP_STATUS_OK || error_set(error, "method %#x cannot be read: %s", method->id,
                                                 amqp_error_string2(status));
}

bool frame_decode_content_head(struct bytes payload, size_t *body_size, struct bytes *properties,
                               struct error *error)
{
    struct reader reader = reader_of(payload);
    reader_take(&reader, 4);
    uint64_t size = reader_number(&reader, 8);
    *body_size = (size_t)size;
    *properties = reader.rest;
    return (!reader.failed && size <= CONTENT_LIMIT_BYTES) ||
           error_set(error, "a content header is malformed");
}

static size_t begin_frame(struct buffer *out, uint8_t type, uint16_t channel)
{
    buffer_add_number(out, type, 1);
    buffer_add_number(out, channel, 2);
    return buffer_begin_sized(out);
}

static void end_frame(struct buffer *out, size_t begun)
{
    buffer_end_sized(out, begun);
    buffer_add_number(out, AMQP_FRAME_END, 1);
}

void frame_add_heartbeat(struct buffer *out)
{
    end_frame(out, begin_frame(out, AMQP_FRAME_HEARTBEAT, 0));
}

void frame_add_method(struct buffer *out, uint16_t channel, uint32_t method, void *fields)
{
    size_t begun = begin_frame(out, AMQP_FRAME_METHOD, channel);
    buffer_add_number(out, method, 4);
    buffer_reserve(out, METHOD_BYTES);
    int size =
        amqp_encode_method(method, fields, (amqp_bytes_t){METHOD_BYTES, out->data + out->size});
    assert(size >= 0);
    out->size += (size_t)size;
    end_frame(out, begun);
}

void frame_add_publication(struct buffer *out, uint16_t channel,
                           const struct publication *publication, size_t frame_max)
{
    amqp_basic_publish_t publish = {
        .exchange = amqp_cstring_bytes(publication->exchange),
        .routing_key = {publication->routing_key.size, (void *)publication->routing_key.data},
        .mandatory = publication->mandatory};
    frame_add_method(out, channel, AMQP_BASIC_PUBLISH_METHOD, &publish);

    size_t begun = begin_frame(out, AMQP_FRAME_HEADER, channel);
    buffer_add_number(out, AMQP_BASIC_CLASS, 2);
    buffer_add_number(out, 0, 2);
    buffer_add_number(out, publication->body.size, 8);
    buffer_add(out, publication->properties);
    end_frame(out, begun);

    struct reader body = reader_of(publication->body);
    while (body.rest.size) {
        begun = begin_frame(out, AMQP_FRAME_BODY, channel);
        buffer_add(out, reader_take(&body, MIN(body.rest.size, frame_max - FRAME_OVERHEAD_BYTES)));
        end_frame(out, begun);
    }
}
