/* The input is a line to import, and the headers that SQL passes. Whatever is accepted must be
 * fit for the broker, and survive being written and read again. */
#include "core/properties.h"
#include "core/record.h"
#include "core/table.h"
#include "fuzz.h"

static void check_properties(struct bytes encoded)
{
    struct properties properties;
    bool decoded = properties_decode(encoded, &properties);
    assert(decoded && table_is_valid(properties.values[PROPERTY_HEADERS]));
}

static void check_message(const struct message *message)
{
    struct error error;
    json_t *record = record_from_message(message);
    struct message *back = record_to_message(record, NULL, &error);
    assert(back && same_content(message, back));
    assert(message->routing_key.size <= SHORT_STRING_BYTES);
    check_properties(message->properties);
    json_decref(record);
    free(back);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    json_t *record = record_parse(bytes_at(data, size), &error);
    struct message *message = record ? record_to_message(record, NULL, &error) : NULL;
    if (message)
        check_message(message);
    else
        assert(is_presentable(&error));
    json_decref(record);
    free(message);

    struct buffer encoded = {0};
    if (record_encode_properties(bytes_at(data, size), (struct bytes){0}, &encoded, &error))
        check_properties(buffer_bytes(&encoded));
    else
        assert(is_presentable(&error));
    buffer_free(&encoded);
    return 0;
}
