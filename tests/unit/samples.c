#include "samples.h"

struct buffer sample_headers(const char *const *pairs)
{
    struct buffer headers = {0};
    for (; pairs[0]; pairs += 2)
        field_add_text(&headers, pairs[0], bytes_of(pairs[1]));
    return headers;
}

void sample_add_deaths(struct buffer *headers, const char *const *queues)
{
    field_begin(headers, bytes_of("x-death"), 'A');
    size_t array = buffer_begin_sized(headers);
    for (; *queues; queues++) {
        buffer_add_number(headers, 'F', 1);
        size_t table = buffer_begin_sized(headers);
        field_add_text(headers, "queue", bytes_of(*queues));
        field_add_text(headers, "original-expiration", bytes_of("750"));
        buffer_end_sized(headers, table);
    }
    buffer_end_sized(headers, array);
}

struct message *sample_message(struct buffer headers, struct properties others)
{
    struct buffer encoded = {0};
    others.values[PROPERTY_HEADERS] = buffer_bytes(&headers);
    properties_encode(&others, &encoded);
    struct message *message = message_copy(&(struct message){.routing_key = bytes_of("rk"),
                                                             .properties = buffer_bytes(&encoded),
                                                             .body = bytes_of("body")});
    buffer_free(&encoded);
    buffer_free(&headers);
    return message;
}

struct printable sample_header_names(struct bytes properties)
{
    struct buffer names = {0};
    struct reader reader = reader_of(properties_get(properties, PROPERTY_HEADERS));
    for (struct field field; field_next(&reader, &field);)
        buffer_printf(&names, "%s%s", names.size ? " " : "", bytes_printable(field.name).text);
    ck_assert(!reader.failed);
    struct printable joined = bytes_printable(buffer_bytes(&names));
    buffer_free(&names);
    return joined;
}
