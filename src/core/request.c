#include "core/request.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "core/due.h"
#include "core/properties.h"
#include "core/traces.h"
#include "core/units.h"

/* Of a header and its alias, the first wins. */
enum header {
    UNTIL,
    UNTIL_ALIAS,
    DELAY,
    DELAY_ALIAS,
    KEY,
    ACTION,
    RECHECK,
    GROUP,
    SEQ,
    SIZE,
    HEADER_COUNT
};

static const char *const header_names[HEADER_COUNT] = {
    "x-delay-until", "x-opt-delivery-time", "x-delay",         "x-opt-delivery-delay",
    "x-delay-key",   "x-delay-action",      "x-delay-recheck", "x-delay-group",
    "x-delay-seq",   "x-delay-size"};

static const char *const action_names[] = {"", "replace", "if-new", "cancel", "done"};

static enum header header_named(struct bytes name)
{
    enum header header = bytes_start_with(name, "x-") ? 0 : HEADER_COUNT;
    while (header < HEADER_COUNT && !bytes_are(name, header_names[header]))
        header++;
    return header;
}

bool request_has_header(struct bytes name)
{
    return header_named(name) != HEADER_COUNT;
}

const char *request_action_name(enum action action)
{
    return action_names[action];
}

/* A null value, which is how many clients write "not set", counts as absent. */
static bool collect(struct bytes headers, struct field fields[HEADER_COUNT], struct error *error)
{
    struct reader reader = reader_of(headers);
    struct field field;
    while (field_next(&reader, &field)) {
        enum header header = header_named(field.name);
        if (header != HEADER_COUNT && field.type != 'V' && !fields[header].type)
            fields[header] = field;
    }
    return !reader.failed || error_set(error, "its headers are malformed");
}

static bool read_due(const struct field fields[HEADER_COUNT], int64_t received_ms, int64_t *due_ms,
                     int64_t max_delay_ms, struct error *error)
{
    enum header header = UNTIL;
    while (header <= DELAY_ALIAS && !fields[header].type)
        header++;
    int64_t delay_ms = 0;
    if (header <= UNTIL_ALIAS) {
        if (!due_read_time(fields[header], due_ms, error))
            return false;
    } else {
        if (header <= DELAY_ALIAS && !due_read_number(fields[header], &delay_ms, error))
            return false;
        *due_ms = received_ms + (delay_ms > 0 ? delay_ms : 0);
    }
    return *due_ms - received_ms <= max_delay_ms ||
           error_set(error, "%s asks for more than max_delay, which is %s", header_names[header],
                     duration_format(max_delay_ms).text);
}

static bool read_name(struct field field, struct request *request, struct bytes *name,
                      struct error *error)
{
    int64_t integer;
    *name = field_text(field);
    if (field_integer(field, &integer)) {
        snprintf(request->digits, sizeof request->digits, "%" PRId64, integer);
        *name = bytes_of(request->digits);
    }
    return (name->size >= 1 && name->size <= NAME_BYTES) ||
           error_set(error, "%s must be text of 1 to %d bytes, or an integer",
                     bytes_printable(field.name).text, NAME_BYTES);
}

static bool read_within(struct field field, int64_t most, int64_t *number, struct error *error)
{
    return due_read_number(field, number, error) &&
           ((*number >= 1 && *number <= most) ||
            error_set(error, "%s must be from 1 to %" PRId64 ", not %" PRId64,
                      bytes_printable(field.name).text, most, *number));
}

static bool read_action(struct field field, enum action *action, struct error *error)
{
    struct bytes text = bytes_trim(field_text(field));
    for (*action = ACTION_REPLACE; *action <= ACTION_DONE; ++*action)
        if (text.size == strlen(action_names[*action]) &&
            strncasecmp((const char *)text.data, action_names[*action], text.size) == 0)
            return true;
    return error_set(error, "x-delay-action must be replace, if-new, cancel or done, not \"%s\"",
                     bytes_printable(text).text);
}

static bool needs(const struct field fields[HEADER_COUNT], enum header header, bool has_other,
                  enum header other, struct error *error)
{
    return !fields[header].type || has_other ||
           error_set(error, "%s needs %s", header_names[header], header_names[other]);
}

static bool read_key(const struct field fields[HEADER_COUNT], bool given, int64_t max_delay_ms,
                     struct request *request, struct error *error)
{
    if (!request->key.data && fields[KEY].type &&
        !read_name(fields[KEY], request, &request->key, error))
        return false;
    bool keyed = request->key.data != NULL;
    request->action = keyed ? ACTION_REPLACE : ACTION_NONE;
    return needs(fields, ACTION, keyed, KEY, error) && needs(fields, RECHECK, keyed, KEY, error) &&
           (given || !fields[ACTION].type ||
            read_action(fields[ACTION], &request->action, error)) &&
           (request->action >= ACTION_CANCEL || !fields[RECHECK].type ||
            read_within(fields[RECHECK], max_delay_ms, &request->recheck_ms, error));
}

static bool read_group(const struct field fields[HEADER_COUNT], struct request *request,
                       struct error *error)
{
    if (!fields[GROUP].type)
        return needs(fields, SEQ, false, GROUP, error) && needs(fields, SIZE, false, GROUP, error);
    if (request->key.data)
        return error_set(error, "x-delay-group cannot be used with x-delay-key");
    return needs(fields, GROUP, fields[SEQ].type, SEQ, error) &&
           needs(fields, GROUP, fields[SIZE].type, SIZE, error) &&
           read_name(fields[GROUP], request, &request->group, error) &&
           read_within(fields[SIZE], GROUP_MEMBERS, &request->group_size, error) &&
           read_within(fields[SEQ], request->group_size, &request->group_seq, error);
}

bool request_retries(struct bytes headers, int64_t *retries, struct error *error)
{
    struct field field = field_find(headers, RETRY_HEADER);
    *retries = 0;
    return !field.type || field.type == 'V' ||
           (due_read_number(field, retries, error) &&
            (*retries >= 0 || error_set(error, RETRY_HEADER " must not be negative")));
}

bool request_return_queue(struct bytes headers, const struct route_config *route,
                          struct bytes *queue, struct error *error)
{
    *queue = traces_last_queue(headers);
    if (!queue->data)
        return error_set(error, "no queue to return it to: it has no x-death header");
    for (size_t i = 0; i < route->return_to.count; i++)
        if (bytes_are(*queue, route->return_to.items[i]))
            return true;
    return error_set(error, "it was rejected by queue \"%s\", which is not in return_to",
                     bytes_printable(*queue).text);
}

/* What a rejected message carries was meant for its first journey, so only the count is read. */
static bool read_retry(struct bytes headers, const struct route_config *route, bool given,
                       struct request *request, struct error *error)
{
    int64_t retries;
    struct bytes queue;
    if (!request_retries(headers, &retries, error) ||
        (route->return_to.count && !request_return_queue(headers, route, &queue, error)))
        return false;
    request->action = request->key.data ? ACTION_REPLACE : ACTION_NONE;
    if (given)
        return true;
    if (retries >= (int64_t)route->backoff.count)
        return error_set(error, "rejected again after the last backoff (%" PRId64 " retries)",
                         retries);
    request->due_ms += route->backoff.ms[retries];
    return true;
}

bool request_read(const struct message *message, bool given, const struct route_config *route,
                  int64_t max_delay_ms, struct request *request, struct error *error)
{
    struct properties properties;
    struct field fields[HEADER_COUNT] = {{0}};
    *request = (struct request){.due_ms = given ? message->due_ms : message->received_ms,
                                .key = message->key};
    if (!properties_decode(message->properties, &properties))
        return error_set(error, "its properties are malformed");
    struct bytes headers = properties.values[PROPERTY_HEADERS];
    if (!collect(headers, fields, error))
        return false;
    if (route->backoff.count)
        return read_retry(headers, route, given, request, error);
    return read_key(fields, given, max_delay_ms, request, error) &&
           read_group(fields, request, error) &&
           (given || request->action >= ACTION_CANCEL ||
            read_due(fields, message->received_ms, &request->due_ms, max_delay_ms, error));
}
