/* A message's whole way: its traces, what it asks for, what is sent, and its record. The first
 * byte picks the settings, and whether the rest is properties or only their headers. */
#include "core/outgoing.h"
#include "core/properties.h"
#include "core/record.h"
#include "core/request.h"
#include "core/table.h"
#include "core/traces.h"
#include "fuzz.h"

enum {
    ONLY_HEADERS = 1,
    REDELIVERED = 2,
    GIVEN = 4,
    BACKOFF = 8,
    RETURN_TO = 16,
    FED = 32
};

#define NOW_MS INT64_C(1800000000000)
#define MAX_DELAY_MS INT64_C(315360000000)

static bool is_well_formed(struct bytes encoded)
{
    struct properties properties;
    return properties_decode(encoded, &properties) &&
           table_is_valid(properties.values[PROPERTY_HEADERS]);
}

static void check_record(const struct message *message)
{
    struct error error;
    json_t *record = record_from_message(message);
    struct message *back = record_to_message(record, NULL, &error);
    assert(is_well_formed(message->properties) ? back && same_content(message, back) : !back);
    json_decref(record);
    free(back);
}

static void check_request(const struct message *message, const struct route_config *route,
                          bool given)
{
    struct request request;
    struct error error;
    if (!request_read(message, given, route, MAX_DELAY_MS, &request, &error)) {
        assert(is_presentable(&error));
        return;
    }
    assert(request.due_ms >= 0 && request.due_ms <= NOW_MS + MAX_DELAY_MS);
    assert(request.key.size <= NAME_BYTES && request.group.size <= NAME_BYTES);
    assert(!request.key.data || !request.group.data);
    assert(request.group_seq <= request.group_size && request.group_size <= GROUP_MEMBERS);
}

static void check_outgoing(const struct message *message, const struct route_config *route,
                           int64_t plugin_delay_ms)
{
    struct sender sender = {.tag = "t", .login = "me", .route = route, .properties_limit = 2048};
    struct outgoing outgoing = {0};
    struct error error;
    if (outgoing_prepare(&outgoing, &sender, message, plugin_delay_ms, &error)) {
        struct bytes sent = buffer_bytes(&outgoing.properties);
        struct bytes user = properties_get(sent, PROPERTY_USER_ID);
        struct reader headers = reader_of(properties_get(sent, PROPERTY_HEADERS));
        struct field field;
        int timing_headers = 0;
        while (field_next(&headers, &field))
            timing_headers += request_has_header(field.name);
        assert(timing_headers == 1);
        assert(!user.data || bytes_are(user, sender.login));
        assert(is_well_formed(sent) || !is_well_formed(message->properties));
        assert(sent.size <= sender.properties_limit);
        assert(outgoing.routing_key.size <= SHORT_STRING_BYTES);
    } else {
        assert(is_presentable(&error));
    }
    outgoing_free(&outgoing);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = reader_of(bytes_at(data, size));
    uint64_t choices = reader_number(&input, 1);
    struct buffer encoded = {0};
    struct route_config route = {.name = "r", .target = "target"};
    char *queues[] = {"work"};
    if (choices & BACKOFF) {
        route.backoff = (struct durations){{5, 50}, 2};
        route.return_to = (struct names){queues, choices & RETURN_TO ? 1 : 0};
    }
    if (choices & ONLY_HEADERS)
        properties_encode(&(struct properties){.values[PROPERTY_HEADERS] = input.rest}, &encoded);
    else
        buffer_add(&encoded, input.rest);

    /* With no body, the properties end the allocation, so ASan sees any read past them. */
    struct message *message = message_copy(&(struct message){
        .id = 1, .received_ms = NOW_MS, .due_ms = NOW_MS, .properties = buffer_bytes(&encoded)});
    check_record(message);
    message = traces_remove(message, "d", choices & REDELIVERED);
    assert(is_well_formed(message->properties) || !is_well_formed(buffer_bytes(&encoded)));
    check_request(message, &route, choices & GIVEN);
    check_outgoing(message, &route, choices & FED ? 1000 : 0);
    free(message);
    buffer_free(&encoded);
    return 0;
}
