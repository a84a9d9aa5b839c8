#include "core/filter.h"

#include <event2/http.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "core/field.h"
#include "core/properties.h"

static const char *const text_names[FILTER_TEXT_COUNT] = {"id",  "message_id", "routing_key",
                                                          "key", "key_prefix", "header"};
static const char *const time_names[FILTER_TIME_COUNT] = {"due_after", "due_before",
                                                          "received_after", "received_before"};
static const int64_t open_times_ms[FILTER_TIME_COUNT] = {INT64_MIN, INT64_MAX, INT64_MIN,
                                                         INT64_MAX};

struct filter *filter_new(void)
{
    struct filter *filter = xcalloc(1, sizeof *filter);
    memcpy(filter->times_ms, open_times_ms, sizeof open_times_ms);
    return filter;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    for (size_t kind = 0; kind < FILTER_TEXT_COUNT; kind++) {
        for (size_t i = 0; i < filter->texts[kind].count; i++)
            free(filter->texts[kind].items[i]);
        free((void *)filter->texts[kind].items);
    }
    free(filter);
}

bool filter_add(struct filter *filter, enum filter_text kind, const char *value,
                struct error *error)
{
    struct names *values = &filter->texts[kind];
    if (values->count == FILTER_VALUES)
        return error_set(error, "a filter takes at most %d values", FILTER_VALUES);
    if (strlen(value) > FILTER_VALUE_BYTES)
        return error_set(error, "a filter's value has at most %d bytes", FILTER_VALUE_BYTES);
    if (kind == FILTER_HEADER && (value[0] == '=' || !strchr(value, '=')))
        return error_set(error, "expected NAME=VALUE, not \"%s\"",
                         bytes_printable(bytes_of(value)).text);
    values->items = xreallocarray(values->items, values->count + 1, sizeof *values->items);
    values->items[values->count++] = xstrdup(value);
    return true;
}

bool filter_is_empty(const struct filter *filter)
{
    for (size_t kind = 0; kind < FILTER_TEXT_COUNT; kind++)
        if (filter->texts[kind].count)
            return false;
    return memcmp(filter->times_ms, open_times_ms, sizeof open_times_ms) == 0;
}

/* Values are percent-encoded, because JSON cannot hold bytes that are not UTF-8. */
char *filter_format(const struct filter *filter)
{
    json_t *object = allocated(json_object());
    for (size_t kind = 0; kind < FILTER_TEXT_COUNT; kind++) {
        if (filter->texts[kind].count == 0)
            continue;
        json_t *values = allocated(json_array());
        for (size_t i = 0; i < filter->texts[kind].count; i++) {
            char *encoded = allocated(evhttp_encode_uri(filter->texts[kind].items[i]));
            json_array_append_new(values, allocated(json_string(encoded)));
            free(encoded);
        }
        json_object_set_new(object, text_names[kind], values);
    }
    for (size_t kind = 0; kind < FILTER_TIME_COUNT; kind++)
        if (filter->times_ms[kind] != open_times_ms[kind])
            json_object_set_new(object, time_names[kind],
                                allocated(json_integer(filter->times_ms[kind])));
    char *text = allocated(json_dumps(object, JSON_COMPACT));
    json_decref(object);
    return text;
}

static bool read_texts(struct filter *filter, enum filter_text kind, json_t *values,
                       struct error *error)
{
    bool valid = json_array_size(values) > 0 || error_set(error, "expected a list of values");
    for (size_t i = 0; valid && i < json_array_size(values); i++) {
        const char *encoded = json_string_value(json_array_get(values, i));
        if (!encoded)
            return error_set(error, "expected text");
        char *value = allocated(evhttp_uridecode(encoded, 0, NULL));
        valid = filter_add(filter, kind, value, error);
        free(value);
    }
    return valid;
}

/* What is not understood is refused: leaving a condition out would purge too much. */
static bool read_condition(struct filter *filter, const char *name, json_t *value,
                           struct error *error)
{
    for (enum filter_text kind = 0; kind < FILTER_TEXT_COUNT; kind++)
        if (strcmp(name, text_names[kind]) == 0)
            return read_texts(filter, kind, value, error);
    for (size_t kind = 0; kind < FILTER_TIME_COUNT; kind++) {
        if (strcmp(name, time_names[kind]) == 0) {
            filter->times_ms[kind] = json_integer_value(value);
            return json_is_integer(value) || error_set(error, "expected epoch milliseconds");
        }
    }
    return error_set(error, "this release does not know it");
}

struct filter *filter_parse(struct bytes json, struct error *error)
{
    json_t *object = json_loadb((const char *)json.data, json.size, JSON_REJECT_DUPLICATES, NULL);
    struct filter *filter = filter_new();
    bool valid = json_is_object(object) || error_set(error, "a filter must be a JSON object");
    for (void *at = json_object_iter(object); valid && at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        valid = read_condition(filter, name, json_object_iter_value(at), error) ||
                error_set(error, "filter condition \"%s\": %s",
                          bytes_printable(bytes_of(name)).text, error->text);
    }
    json_decref(object);
    if (valid)
        return filter;
    filter_free(filter);
    return NULL;
}

static bool field_reads_as(struct field field, const char *wanted)
{
    int64_t integer;
    char digits[24];
    if (field.type == 't')
        return strcmp(wanted, field.value.data[0] ? "true" : "false") == 0;
    if (!field_integer(field, &integer))
        return field_text(field).data && bytes_are(field.value, wanted);
    snprintf(digits, sizeof digits, "%" PRId64, integer);
    return strcmp(digits, wanted) == 0;
}

static bool has_header(struct bytes headers, const char *wanted)
{
    struct bytes name = bytes_at(wanted, strcspn(wanted, "="));
    struct reader table = reader_of(headers);
    struct field field;
    while (field_next(&table, &field))
        if (bytes_equal(field.name, name) && field_reads_as(field, wanted + name.size + 1))
            return true;
    return false;
}

static bool is_among(const struct names *values, struct bytes actual,
                     bool (*fits)(struct bytes, const char *))
{
    for (size_t i = 0; actual.data && i < values->count; i++)
        if (fits(actual, values->items[i]))
            return true;
    return values->count == 0;
}

static bool properties_match(const struct filter *filter, struct bytes encoded)
{
    const struct names *headers = &filter->texts[FILTER_HEADER];
    const struct names *message_ids = &filter->texts[FILTER_MESSAGE_ID];
    struct properties properties;
    if (headers->count == 0 && message_ids->count == 0)
        return true;
    if (!properties_decode(encoded, &properties))
        return false;
    for (size_t i = 0; i < headers->count; i++)
        if (!has_header(properties.values[PROPERTY_HEADERS], headers->items[i]))
            return false;
    return is_among(message_ids, properties.values[PROPERTY_MESSAGE_ID], bytes_are);
}

bool filter_matches(const struct filter *filter, const char *tag, const struct message *message)
{
    const struct names *texts = filter->texts;
    const int64_t *times_ms = filter->times_ms;
    if (texts[FILTER_ID].count) {
        struct message_name name = message_name(tag, message);
        if (!is_among(&texts[FILTER_ID], bytes_of(name.text), bytes_are))
            return false;
    }
    struct bytes routing_key = message->routing_key.data ? message->routing_key : bytes_of("");
    return message->due_ms >= times_ms[FILTER_DUE_AFTER] &&
           message->due_ms < times_ms[FILTER_DUE_BEFORE] &&
           message->received_ms >= times_ms[FILTER_RECEIVED_AFTER] &&
           message->received_ms < times_ms[FILTER_RECEIVED_BEFORE] &&
           is_among(&texts[FILTER_ROUTING_KEY], routing_key, bytes_are) &&
           is_among(&texts[FILTER_KEY], message->key, bytes_are) &&
           is_among(&texts[FILTER_KEY_PREFIX], message->key, bytes_start_with) &&
           properties_match(filter, message->properties);
}
