#include "core/draft.h"

#include "core/table.h"
#include "core/text.h"
#include "core/value.h"

const char *const DRAFT_PROPERTY_KEYS[PROPERTY_COUNT] = {
    [PROPERTY_CONTENT_TYPE] = "content_type",
    [PROPERTY_CONTENT_ENCODING] = "content_encoding",
    [PROPERTY_DELIVERY_MODE] = "delivery_mode",
    [PROPERTY_PRIORITY] = "priority",
    [PROPERTY_CORRELATION_ID] = "correlation_id",
    [PROPERTY_REPLY_TO] = "reply_to",
    [PROPERTY_EXPIRATION] = "expiration",
    [PROPERTY_MESSAGE_ID] = "message_id",
    [PROPERTY_TIMESTAMP] = "timestamp",
    [PROPERTY_TYPE] = "type",
    [PROPERTY_USER_ID] = "user_id",
    [PROPERTY_APP_ID] = "app_id",
    [PROPERTY_CLUSTER_ID] = "cluster_id",
};

typedef bool value_reader(const json_t *value, struct buffer *out, struct error *error);

static bool read_part(value_reader *read, const json_t *value, struct buffer *memory,
                      struct bytes *part, struct error *error)
{
    memory->size = 0;
    bool valid = read(value, memory, error);
    *part = buffer_bytes(memory);
    return valid;
}

static bool read_property(struct draft *draft, const char *key, const json_t *value,
                          struct error *error)
{
    enum property property = 0;
    while (property < PROPERTY_COUNT &&
           (property == PROPERTY_HEADERS || strcmp(key, DRAFT_PROPERTY_KEYS[property]) != 0))
        property++;
    if (property == PROPERTY_COUNT)
        return error_set(error, "has the unknown key \"%s\"", bytes_printable(bytes_of(key)).text);
    if (json_is_null(value))
        return true;

    struct buffer *memory = &draft->memory.values[property];
    size_t width = property_width(property);
    memory->size = 0;
    if (width ? !value_read_unsigned(value, width, memory, error)
              : !text_read_short(value, memory, error))
        return error_set(error, "\"%s\" %s", key, error->text);
    draft->properties.values[property] = buffer_bytes(memory);
    return true;
}

static bool read_properties(struct draft *draft, json_t *properties, struct error *error)
{
    if (!json_is_object(properties))
        return text_refuse(properties, "an object", error);
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        if (!read_property(draft, json_object_iter_key(at), json_object_iter_value(at), error))
            return false;
    return true;
}

/* Checked at every depth, because the broker answers a malformed table by disconnecting. */
static bool read_raw_properties(struct draft *draft, const json_t *value, struct error *error)
{
    struct bytes raw;
    if (!read_part(text_read_base64, value, &draft->memory.raw_properties, &raw, error))
        return false;
    if (!properties_decode(raw, &draft->properties) ||
        !table_is_valid(draft->properties.values[PROPERTY_HEADERS]))
        return error_set(error, "must be well-formed AMQP properties");
    return true;
}

enum part {
    PART_ROUTING_KEY,
    PART_HEADERS,
    PART_PROPERTIES,
    PART_RAW_PROPERTIES,
    PART_BODY,
    PART_BODY_BASE64,
    PART_COUNT
};

static const char *const PART_KEYS[PART_COUNT + 1] = {
    "routing_key", "headers", "properties", "properties_base64", "body", "body_base64"};

static bool read_member(struct draft *draft, enum part part, json_t *value, struct error *error)
{
    switch (part) {
    case PART_ROUTING_KEY:
        return read_part(text_read_short, value, &draft->memory.routing_key, &draft->routing_key,
                         error);
    case PART_HEADERS:
        return read_part(value_read_table, value, &draft->memory.values[PROPERTY_HEADERS],
                         &draft->properties.values[PROPERTY_HEADERS], error);
    case PART_PROPERTIES:
        return read_properties(draft, value, error);
    case PART_RAW_PROPERTIES:
        return read_raw_properties(draft, value, error);
    default:
        return read_part(part == PART_BODY ? text_read : text_read_base64, value,
                         &draft->memory.body, &draft->body, error);
    }
}

static int find_key(const char *const *keys, const char *key)
{
    for (int i = 0; keys && keys[i]; i++)
        if (strcmp(keys[i], key) == 0)
            return i;
    return -1;
}

static bool find_parts(json_t *record, const char *const *other_keys, json_t *parts[PART_COUNT],
                       struct error *error)
{
    for (void *at = json_object_iter(record); at; at = json_object_iter_next(record, at)) {
        const char *key = json_object_iter_key(at);
        int part = find_key(PART_KEYS, key);
        if (part < 0 && find_key(other_keys, key) < 0)
            return error_set(error, "unknown key \"%s\"", bytes_printable(bytes_of(key)).text);
        if (part >= 0 && !json_is_null(json_object_iter_value(at)))
            parts[part] = json_object_iter_value(at);
    }
    if (parts[PART_BODY] && parts[PART_BODY_BASE64])
        return error_set(error, "body and body_base64 exclude each other");
    if (parts[PART_RAW_PROPERTIES] && (parts[PART_HEADERS] || parts[PART_PROPERTIES]))
        return error_set(error, "properties_base64 excludes headers and properties");
    return true;
}

bool draft_read(struct draft *draft, const json_t *record, const char *const *other_keys,
                struct error *error)
{
    json_t *parts[PART_COUNT] = {0};
    draft->routing_key = draft->body = (struct bytes){0};
    draft->properties = (struct properties){0};
    if (!json_is_object(record))
        return text_refuse(record, "an object", error);
    if (!find_parts((json_t *)record, other_keys, parts, error))
        return false;
    for (enum part part = 0; part < PART_COUNT; part++)
        if (parts[part] && !read_member(draft, part, parts[part], error))
            return error_set(error, "%s %s", PART_KEYS[part], error->text);
    return true;
}

struct message *draft_to_message(struct draft *draft)
{
    struct buffer *encoded = &draft->memory.encoded_properties;
    encoded->size = 0;
    properties_encode(&draft->properties, encoded);
    return message_copy(&(struct message){.routing_key = draft->routing_key,
                                          .properties = buffer_bytes(encoded),
                                          .body = draft->body});
}

void draft_free(struct draft *draft)
{
    buffer_free(&draft->memory.routing_key);
    for (enum property property = 0; property < PROPERTY_COUNT; property++)
        buffer_free(&draft->memory.values[property]);
    buffer_free(&draft->memory.raw_properties);
    buffer_free(&draft->memory.encoded_properties);
    buffer_free(&draft->memory.body);
}
