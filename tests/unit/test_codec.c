/* rabbitmq-c is the independent reader and writer here. */
#include "amqp/codec.h"
#include "samples.h"

static struct frame next_frame(struct reader *stream)
{
    struct frame frame;
    struct error error;
    ck_assert_uint_ge(stream->rest.size, FRAME_HEAD_BYTES);
    ck_assert(frame_decode(reader_take(stream, frame_size(stream->rest.data)), &frame, &error));
    return frame;
}

START_TEST(a_publish_is_split_at_frame_max_and_joins_again)
{
    const size_t frame_max = 4096;
    const size_t sizes[] = {0, 1, 4087, 4088, 4089, 8176, 100000};
    uint64_t seed = 2;
    struct buffer body = {0};
    while (body.size < sizes[_i])
        buffer_add_number(&body, random_below(&seed, 256), 1);
    struct buffer out = {0};
    frame_add_publication(&out, 7,
                          &(struct publication){"x", LITERAL("k\0\xff"), true, LITERAL("\x10\0\2"),
                                                buffer_bytes(&body)},
                          frame_max);

    struct reader stream = reader_of(buffer_bytes(&out));
    struct error error;
    amqp_pool_t pool;
    amqp_method_t method;
    init_amqp_pool(&pool, 1024);
    ck_assert(frame_decode_method(next_frame(&stream).payload, &pool, &method, &error));
    const amqp_basic_publish_t *publish = method.decoded;
    ck_assert(method.id == AMQP_BASIC_PUBLISH_METHOD && publish->mandatory);
    assert_bytes(bytes_from_amqp(publish->routing_key), "k\\x00\\xff");

    size_t body_size;
    struct bytes properties;
    ck_assert(
        frame_decode_content_head(next_frame(&stream).payload, &body_size, &properties, &error));
    ck_assert_uint_eq(body_size, body.size);
    assert_bytes(properties, "\\x10\\x00\\x02");

    struct buffer joined = {0};
    while (stream.rest.size) {
        struct frame frame = next_frame(&stream);
        ck_assert(frame.type == AMQP_FRAME_BODY && frame.channel == 7 && frame.payload.size > 0);
        ck_assert_uint_le(frame.payload.size + FRAME_OVERHEAD_BYTES, frame_max);
        buffer_add(&joined, frame.payload);
    }
    ck_assert(bytes_equal(buffer_bytes(&joined), buffer_bytes(&body)));
    empty_amqp_pool(&pool);
    buffer_free(&joined);
    buffer_free(&out);
    buffer_free(&body);
}

START_TEST(what_is_not_a_frame_is_refused)
{
    struct frame frame;
    struct error error;
    size_t size;
    struct bytes properties;
    ck_assert_uint_eq(frame_size((const uint8_t *)"HTTP/1."), 0);
    ck_assert_uint_eq(frame_size((const uint8_t *)"\1\0\0\xff\xff\xff\xff"), 0);
    ck_assert(!frame_decode(LITERAL("\x08\0\0\0\0\0\0\0"), &frame, &error));
    ck_assert(!frame_decode_content_head(LITERAL("\0\x3c\0\0\0"), &size, &properties, &error));
    ck_assert(!frame_decode_content_head(LITERAL("\0\x3c\0\0\0\0\1\0\0\0\0\0\0\0"), &size,
                                         &properties, &error));
}

START_TEST(any_set_of_properties_reads_and_writes_as_rabbitmq_c_does)
{
    amqp_table_entry_t entry = {amqp_cstring_bytes("n"), {.kind = 'I', .value.i32 = -5}};
    amqp_basic_properties_t all = {.content_type = amqp_cstring_bytes("type"),
                                   .headers = {1, &entry},
                                   .delivery_mode = 2,
                                   .priority = 9,
                                   .expiration = amqp_cstring_bytes("5"),
                                   .timestamp = 0x4142434445464748,
                                   .user_id = amqp_cstring_bytes("user"),
                                   .cluster_id = amqp_cstring_bytes("cluster")};
    all.content_encoding = all.correlation_id = all.reply_to = all.message_id = all.type =
        all.app_id = amqp_cstring_bytes("");
    struct buffer again = {0};
    for (unsigned flags = 0; flags < 0x10000; flags += 4) {
        uint8_t room[256];
        all._flags = flags;
        int size =
            amqp_encode_properties(AMQP_BASIC_CLASS, &all, (amqp_bytes_t){sizeof room, room});
        struct bytes encoded = bytes_at(room, (size_t)size);
        struct properties properties;
        bool right = properties_decode(encoded, &properties) &&
                     bytes_are(properties.values[PROPERTY_USER_ID],
                               flags & AMQP_BASIC_USER_ID_FLAG ? "user" : "") &&
                     bytes_are(properties.values[PROPERTY_TIMESTAMP],
                               flags & AMQP_BASIC_TIMESTAMP_FLAG ? "ABCDEFGH" : "");
        again.size = 0;
        properties_encode(&properties, &again);
        right &= bytes_equal(buffer_bytes(&again), encoded) &&
                 !properties_decode(bytes_at(room, (size_t)size - 1), &properties);
        if (!right)
            ck_abort_msg("flags %#x", flags);
    }
    buffer_free(&again);
}

START_TEST(a_table_of_any_depth_is_skipped_by_length)
{
    enum {
        DEPTH = 100000
    };
    struct buffer table = {0};
    for (int depth = DEPTH; depth > 0; depth--) {
        field_begin(&table, bytes_of("n"), 'F');
        buffer_add_number(&table, (uint64_t)(depth - 1) * 7, 4);
    }
    field_add_integer(&table, "after", INT64_MIN);
    int64_t integer;
    ck_assert(field_integer(field_find(buffer_bytes(&table), "after"), &integer));
    ck_assert_int_eq(integer, INT64_MIN);

    struct reader cut = reader_of(bytes_at(table.data, table.size - 1));
    struct field field;
    ck_assert(field_next(&cut, &field) && !field_next(&cut, &field) && cut.failed);
    buffer_free(&table);
}

const char *add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_publish_is_split_at_frame_max_and_joins_again, 0, 7);
    tcase_add_test(tests, what_is_not_a_frame_is_refused);
    tcase_add_test(tests, any_set_of_properties_reads_and_writes_as_rabbitmq_c_does);
    tcase_add_test(tests, a_table_of_any_depth_is_skipped_by_length);
    return "codec";
}
