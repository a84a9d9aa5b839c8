#include "delayctl/import_line.h"

#include "core/due.h"
#include "core/record.h"
#include "core/request.h"
#include "core/text.h"
#include "core/units.h"
#include "runtime/config.h"

/* The last four are in what delayctl lists, and are not read. */
static const char *const own_keys[] = {"vhost",    "exchange", "route",     "id",
                                       "due",      "received", "key",       "place",
                                       "attempts", "reason",   "failed_at", NULL};

static const json_t *member(const json_t *record, const char *name)
{
    const json_t *value = json_object_get(record, name);
    return json_is_null(value) ? NULL : value;
}

/* Reads text, or an integer as its digits. `text` lives in `room`, and is absent if the key is. */
static bool read_text(const json_t *record, const char *name, struct buffer *room,
                      struct bytes *text, struct error *error)
{
    const json_t *value = member(record, name);
    room->size = 0;
    if (json_is_integer(value))
        buffer_printf(room, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (value && !record_read_text(value, room, error))
        return error_set(error, "%s %s", name, error->text);
    *text = value ? buffer_bytes(room) : (struct bytes){0};
    return true;
}

static bool read_time(const json_t *value, const char *name, int64_t *time_ms, struct error *error)
{
    char digits[32];
    struct field field = {.type = 'S', .name = bytes_of(name), .value = text_of(value)};
    if (json_is_number(value)) {
        snprintf(digits, sizeof digits, "%.17g", json_number_value(value));
        field.value = bytes_of(digits);
    }
    return field.value.data
               ? due_read_time(field, time_ms, error)
               : error_set(error, "%s must be epoch milliseconds or an RFC 3339 time", name);
}

static bool read_times(const json_t *record, const struct command *command, struct message *message,
                       struct error *error)
{
    int64_t max_delay_ms = command->config->max_delay_ms;
    if (!member(record, "due"))
        return error_set(error, "it has no due time");
    if (!read_time(member(record, "due"), "due", &message->due_ms, error))
        return false;
    if (message->due_ms - command->now_ms > max_delay_ms)
        return error_set(error, "due is further away than max_delay, which is %s",
                         duration_format(max_delay_ms).text);
    message->received_ms = command->now_ms;
    return !member(record, "received") ||
           read_time(member(record, "received"), "received", &message->received_ms, error);
}

static bool check_vhost(struct import_line *line, const json_t *record,
                        const struct command *command, struct error *error)
{
    const char *chosen = command->options.texts[OPTION_VHOST];
    const char *own = command->config->amqp.nodes[0].vhost;
    struct bytes vhost;
    if (!read_text(record, "vhost", &line->scratch, &vhost, error))
        return false;
    line->skipped = vhost.data && !bytes_are(vhost, chosen ? chosen : own);
    return !line->skipped || chosen ||
           error_set(error, "it is of vhost \"%s\", not \"%s\"; choose one with --vhost",
                     bytes_printable(vhost).text, bytes_printable(bytes_of(own)).text);
}

static bool route_by_target(const struct config *config, struct bytes exchange, const char **name,
                            struct error *error)
{
    *name = NULL;
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route_config *route = &config->routes[i];
        if (!route->target || !bytes_are(exchange, route->target))
            continue;
        if (*name)
            return error_set(error,
                             "routes %s and %s both have its exchange as their target; "
                             "choose with --route",
                             *name, route->name);
        *name = route->name;
    }
    return *name || error_set(error,
                              "no route has exchange \"%s\" as its target; add one, or use "
                              "--route",
                              bytes_printable(exchange).text);
}

/* Also begins the identity, with where the record says it is from. */
static bool find_route(struct import_line *line, const json_t *record,
                       const struct command *command, struct error *error)
{
    const char *name = command->options.texts[OPTION_ROUTE];
    struct bytes own = text_of(member(record, "route"));
    struct bytes exchange;
    if (!read_text(record, "exchange", &line->scratch, &exchange, error))
        return false;
    if (member(record, "route") && (!own.data || memchr(own.data, 0, own.size)))
        return error_set(error, "route must be text");
    buffer_add_sized(&line->identity, own.data ? own : exchange, 4);
    if (!name && own.data &&
        (!exchange.data || config_route(command->config, (const char *)own.data)))
        name = (const char *)own.data;
    if (!name && !exchange.data)
        return error_set(error, "it names no route and no exchange; use --route");
    if (!name && !route_by_target(command->config, exchange, &name, error))
        return false;
    const struct admin_route *route = command_configured_route(command, name, error)
                                          ? command_stored_route(command, name, error)
                                          : NULL;
    if (!route)
        return false;
    line->route = route->id;
    return route->state != ADMIN_ROUTE_RETIRED ||
           error_set(error, "route %s is retired: reload delayd, or run delayctl migrate", name);
}

static bool read_names(struct import_line *line, const json_t *record,
                       const struct command *command, struct error *error)
{
    struct bytes *key = &line->message->key;
    struct bytes id;
    if (!read_text(record, "key", &line->key, key, error) ||
        !read_text(record, "id", &line->scratch, &id, error))
        return false;
    if (key->data && (key->size == 0 || key->size > NAME_BYTES))
        return error_set(error, "key must be 1 to %d bytes", NAME_BYTES);
    size_t tag_size = strlen(command->admin.tag);
    if (!command->options.texts[OPTION_COPY] && bytes_start_with(id, command->admin.tag) &&
        id.size > tag_size && id.data[tag_size] == '-')
        return error_set(error, "it came from this installation, which may still hold it or have "
                                "sent it; --copy stores it all the same");
    if (id.size)
        buffer_add(&line->identity, id);
    else
        line->identity.size = 0;
    return true;
}

static bool read_record(struct import_line *line, const json_t *record,
                        const struct command *command, struct error *error)
{
    if (!check_vhost(line, record, command, error))
        return false;
    if (line->skipped)
        return true;
    line->message = record_to_message(record, own_keys, error);
    return line->message && find_route(line, record, command, error) &&
           read_names(line, record, command, error) &&
           read_times(record, command, line->message, error);
}

bool import_line_read(struct import_line *line, const struct command *command, struct bytes text,
                      struct error *error)
{
    free(line->message);
    line->message = NULL;
    line->identity.size = 0;
    json_t *record = record_parse(text, error);
    bool valid = record && read_record(line, record, command, error);
    json_decref(record);
    return valid;
}

void import_line_free(struct import_line *line)
{
    free(line->message);
    buffer_free(&line->identity);
    buffer_free(&line->key);
    buffer_free(&line->scratch);
}
