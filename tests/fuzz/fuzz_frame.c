/* The input is what a broker sends, and then the body of a publication. */
#include "amqp/codec.h"
#include "fuzz.h"

static bool next_frame(struct reader *stream, struct frame *frame)
{
    struct error error;
    size_t size = stream->rest.size >= FRAME_HEAD_BYTES ? frame_size(stream->rest.data) : 0;
    if (size == 0 || size > stream->rest.size ||
        !frame_decode(reader_take(stream, size), frame, &error))
        return false;
    assert(frame->payload.size + FRAME_OVERHEAD_BYTES == size);
    return true;
}

static void read_payload(struct bytes payload)
{
    struct error error;
    amqp_pool_t pool;
    amqp_method_t method;
    struct bytes properties;
    size_t body_size;
    init_amqp_pool(&pool, 4096);
    if (!frame_decode_method(payload, &pool, &method, &error))
        assert(is_presentable(&error));
    empty_amqp_pool(&pool);
    if (frame_decode_content_head(payload, &body_size, &properties, &error)) {
        assert(body_size <= CONTENT_LIMIT_BYTES);
        assert(properties.size + CONTENT_HEAD_BYTES == payload.size);
    }
}

static void publish_and_read_back(struct bytes body, size_t frame_max)
{
    struct publication publication = {.exchange = "x",
                                      .routing_key = bytes_of(""),
                                      .properties = bytes_at("\0", 2),
                                      .body = body};
    struct buffer wire = {0};
    struct buffer received = {0};
    struct frame frame;
    frame_add_publication(&wire, 1, &publication, frame_max);
    struct reader stream = reader_of(buffer_bytes(&wire));
    while (next_frame(&stream, &frame)) {
        assert(frame.payload.size + FRAME_OVERHEAD_BYTES <= frame_max);
        if (frame.type == AMQP_FRAME_BODY)
            buffer_add(&received, frame.payload);
    }
    assert(stream.rest.size == 0 && bytes_equal(buffer_bytes(&received), body));
    buffer_free(&wire);
    buffer_free(&received);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader stream = reader_of(bytes_at(data, size));
    struct frame frame;
    while (next_frame(&stream, &frame))
        read_payload(frame.payload);
    read_payload(stream.rest); /* reaches the payloads without having to find a whole frame */
    if (data)
        publish_and_read_back(bytes_at(data, size), 32);
    return 0;
}
