#include "core/record.h"

#include "core/draft.h"
#include "core/text.h"
#include "core/value.h"

json_t *record_parse(struct bytes text, struct error *error)
{
    json_error_t problem;
    text = text_without_byte_order_mark(text);
    json_t *record = json_loadb(text.data ? (const char *)text.data : "", text.size,
                                RECORD_JSON_FLAGS, &problem);
    if (json_is_object(record))
        return record;
    if (record)
        text_format_refusal(record, "a JSON object", error);
    else
        error_format(error, "not valid JSON at byte %d: %s", problem.position,
                     text_syntax_problem(&problem).text);
    json_decref(record);
    return NULL;
}

struct message *record_to_message(const json_t *record, const char *const *other_keys,
                                  struct error *error)
{
    struct draft draft = {0};
    struct message *message =
        draft_read(&draft, record, other_keys, error) ? draft_to_message(&draft) : NULL;
    draft_free(&draft);
    return message;
}

/* False, having appended part, if only the raw form can hold them. */
static bool write_properties(struct bytes encoded, struct buffer *out)
{
    struct properties properties;
    bool any = false;
    if (!properties_decode(encoded, &properties))
        return false;
    if (properties.values[PROPERTY_HEADERS].data) {
        buffer_add(out, bytes_of(",\"headers\":"));
        if (!value_write_table(properties.values[PROPERTY_HEADERS], out))
            return false;
    }
    for (enum property property = 0; property < PROPERTY_COUNT; property++) {
        struct bytes value = properties.values[property];
        if (!value.data || property == PROPERTY_HEADERS)
            continue;
        buffer_add(out, bytes_of(any ? ",\"" : ",\"properties\":{\""));
        buffer_add(out, bytes_of(DRAFT_PROPERTY_KEYS[property]));
        buffer_add(out, bytes_of("\":"));
        if (property_width(property))
            value_write_unsigned(value, out);
        else
            text_write(value, out);
        any = true;
    }
    buffer_add(out, bytes_of(any ? "}" : ""));
    return true;
}

void record_write(const struct message *message, struct buffer *out)
{
    buffer_add(out, bytes_of("{\"routing_key\":"));
    text_write(message->routing_key, out);

    size_t start = out->size;
    if (!write_properties(message->properties, out)) {
        out->size = start;
        buffer_add(out, bytes_of(",\"properties_base64\":"));
        text_write_base64(message->properties, out);
    }

    start = out->size;
    buffer_add(out, bytes_of(",\"body\":"));
    if (!text_write_string(message->body, out)) {
        out->size = start;
        buffer_add(out, bytes_of(",\"body_base64\":"));
        text_write_base64(message->body, out);
    }
    buffer_add(out, bytes_of("}"));
}

/* Frees the text, which was written here and so is valid. */
static json_t *load_written(struct buffer *text)
{
    json_t *value = json_loadb((const char *)text->data, text->size, RECORD_JSON_FLAGS, NULL);
    buffer_free(text);
    return allocated(value);
}

json_t *record_from_message(const struct message *message)
{
    struct buffer written = {0};
    record_write(message, &written);
    return load_written(&written);
}

json_t *record_from_text(struct bytes text)
{
    struct buffer written = {0};
    text_write(text, &written);
    return load_written(&written);
}

bool record_read_text(const json_t *value, struct buffer *out, struct error *error)
{
    return text_read(value, out, error);
}

static bool add_part(json_t *record, const char *key, struct bytes text, struct error *error)
{
    if (!text.data)
        return true;
    json_t *part = record_parse(text, error);
    if (!part)
        return error_set(error, "%s: %s", key, error->text);
    json_object_set_new(record, key, part);
    return true;
}

bool record_encode_properties(struct bytes headers, struct bytes properties, struct buffer *out,
                              struct error *error)
{
    struct draft draft = {0};
    json_t *record = allocated(json_object());
    bool valid = add_part(record, "headers", headers, error) &&
                 add_part(record, "properties", properties, error) &&
                 draft_read(&draft, record, NULL, error);
    if (valid) {
        if (!draft.properties.values[PROPERTY_DELIVERY_MODE].data)
            draft.properties.values[PROPERTY_DELIVERY_MODE] = DELIVERY_PERSISTENT;
        properties_encode(&draft.properties, out);
    }
    json_decref(record);
    draft_free(&draft);
    return valid;
}
