#include "core/batch.h"

#include <strings.h>

#include "core/draft.h"
#include "core/record.h"
#include "core/table.h"
#include "core/text.h"

struct splitter {
    const struct message *batch;
    struct properties inherited;
    struct bytes text;
    size_t offset;   /* of what is being read, or of the fault */
    size_t number;   /* of the record being read, from 1; 0 between records */
    size_t expanded; /* bytes */
    struct draft draft;
    struct table_names own_names;
    struct buffer headers;
};

bool batch_has_type(struct bytes content_type)
{
    const uint8_t *parameters =
        content_type.size ? memchr(content_type.data, ';', content_type.size) : NULL;
    if (parameters)
        content_type.size = (size_t)(parameters - content_type.data);
    content_type = bytes_trim(content_type);
    return content_type.size == strlen(BATCH_CONTENT_TYPE) &&
           strncasecmp((const char *)content_type.data, BATCH_CONTENT_TYPE, content_type.size) == 0;
}

static bool sets_due_time(struct bytes name)
{
    return bytes_are(name, "x-delay") || bytes_are(name, "x-delay-until") ||
           bytes_are(name, "x-opt-delivery-delay") || bytes_are(name, "x-opt-delivery-time");
}

/* The headers that set the due time are inherited as one, or the batch's absolute time would win
 * over a record's own delay. */
static struct bytes join_headers(struct splitter *splitter, struct bytes own)
{
    struct reader inherited = reader_of(splitter->inherited.values[PROPERTY_HEADERS]);
    struct field field;
    bool timed = false;
    table_names_read(&splitter->own_names, own);
    for (size_t i = 0; i < splitter->own_names.count; i++)
        timed |= sets_due_time(splitter->own_names.names[i]);
    splitter->headers.size = 0;
    buffer_add(&splitter->headers, own);
    while (field_next(&inherited, &field))
        if (!table_names_have(&splitter->own_names, field.name) &&
            !(timed && sets_due_time(field.name)))
            buffer_add(&splitter->headers, field.whole);
    return buffer_bytes(&splitter->headers);
}

static bool inherit(struct splitter *splitter, struct error *error)
{
    struct draft *draft = &splitter->draft;
    struct bytes *own = draft->properties.values;
    const struct bytes *inherited = splitter->inherited.values;
    /* The broker vouches for the batch's user_id, and for nothing in its body. */
    if (own[PROPERTY_USER_ID].data &&
        !bytes_equal(own[PROPERTY_USER_ID], inherited[PROPERTY_USER_ID]))
        return error_set(error, "user_id must be that of the batch");
    if (!draft->routing_key.data)
        draft->routing_key = splitter->batch->routing_key;
    if (own[PROPERTY_HEADERS].data && inherited[PROPERTY_HEADERS].size)
        own[PROPERTY_HEADERS] = join_headers(splitter, own[PROPERTY_HEADERS]);
    for (enum property property = 0; property < PROPERTY_COUNT; property++)
        if (!own[property].data)
            own[property] = inherited[property];
    return true;
}

static bool read_record(struct splitter *splitter, struct message_list *records,
                        struct error *error)
{
    json_error_t problem;
    splitter->number = records->count + 1;
    if (records->count == BATCH_RECORDS)
        return error_set(error, "a batch may have at most %d records", BATCH_RECORDS);
    /* One record at a time: that gives each its position, and keeps the parsed tree small. */
    json_t *record = json_loadb((const char *)splitter->text.data + splitter->offset,
                                splitter->text.size - splitter->offset,
                                RECORD_JSON_FLAGS | JSON_DISABLE_EOF_CHECK, &problem);
    if (!record) {
        splitter->offset += problem.position > 0 ? (size_t)problem.position - 1 : 0;
        return error_set(error, "%s", text_syntax_problem(&problem).text);
    }
    bool valid = draft_read(&splitter->draft, record, NULL, error) && inherit(splitter, error);
    json_decref(record);
    if (!valid)
        return false;

    struct message *message = draft_to_message(&splitter->draft);
    message_list_append(records, message);
    /* Headers that were overridden took time to pass over, so they count as well. */
    size_t cost = message_cost(message);
    size_t offered = splitter->batch->properties.size;
    splitter->expanded += cost > offered ? cost : offered;
    if (splitter->expanded > BATCH_EXPANDED_BYTES)
        return error_set(error, "with what they inherit, the records exceed %d bytes",
                         BATCH_EXPANDED_BYTES);
    splitter->offset += (size_t)problem.position;
    splitter->number = 0;
    return true;
}

static void skip_space(struct splitter *splitter)
{
    while (splitter->offset < splitter->text.size && splitter->text.data[splitter->offset] &&
           strchr(" \t\r\n", splitter->text.data[splitter->offset]))
        splitter->offset++;
}

/* Passes over a punctuation mark and the white space around it. */
static bool accept(struct splitter *splitter, uint8_t mark)
{
    skip_space(splitter);
    if (splitter->offset >= splitter->text.size || splitter->text.data[splitter->offset] != mark)
        return false;
    splitter->offset++;
    skip_space(splitter);
    return true;
}

static bool read_array(struct splitter *splitter, struct message_list *records, struct error *error)
{
    if (!accept(splitter, '['))
        return error_set(error, "expected a JSON array of records, in UTF-8");
    while (!accept(splitter, ']')) {
        if (records->count && !accept(splitter, ','))
            return error_set(error, "expected ',' or ']' after record %zu", records->count);
        if (!read_record(splitter, records, error))
            return false;
    }
    return splitter->offset == splitter->text.size ||
           error_set(error, "expected nothing after the array");
}

static void add_position(const struct splitter *splitter, struct error *error)
{
    size_t line = 1;
    size_t column = 1;
    for (size_t i = 0; i < splitter->offset && i < splitter->text.size; i++) {
        uint8_t byte = splitter->text.data[i];
        bool continues_character = (byte & 0xc0) == 0x80;
        line += byte == '\n';
        column = byte == '\n' ? 1 : column + !continues_character;
    }
    if (splitter->number)
        error_format(error, "batch record %zu, at line %zu, column %zu: %s", splitter->number, line,
                     column, error->text);
    else
        error_format(error, "batch, at line %zu, column %zu: %s", line, column, error->text);
}

bool batch_split(const struct message *batch, struct message_list *records, struct error *error)
{
    struct splitter splitter = {.batch = batch, .text = text_without_byte_order_mark(batch->body)};
    if (batch->body.size > BATCH_BYTES)
        return error_set(error, "a batch may have at most %d bytes, not %zu", BATCH_BYTES,
                         batch->body.size);
    if (!properties_decode(batch->properties, &splitter.inherited))
        return error_set(error, "the batch's properties are malformed");
    splitter.inherited.values[PROPERTY_CONTENT_TYPE] = (struct bytes){0};

    bool valid = read_array(&splitter, records, error);
    if (!valid) {
        add_position(&splitter, error);
        message_list_clear(records);
    }
    draft_free(&splitter.draft);
    table_names_free(&splitter.own_names);
    buffer_free(&splitter.headers);
    return valid;
}

bool batch_add(struct buffer *body, struct bytes routing_key, struct bytes properties,
               struct bytes content)
{
    struct message message = {
        .routing_key = routing_key, .properties = properties, .body = content};
    size_t start = body->size;
    if (start && start + content.size >= BATCH_BYTES)
        return false;
    buffer_add(body, bytes_of(start ? "," : "["));
    record_write(&message, body);
    if (start && body->size + strlen("]") > BATCH_BYTES) {
        body->size = start;
        return false;
    }
    return true;
}

void batch_end(struct buffer *body)
{
    buffer_add(body, bytes_of(body->size ? "]" : "[]"));
}
