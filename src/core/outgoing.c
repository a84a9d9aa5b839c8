#include "core/outgoing.h"

#include "core/field.h"
#include "core/properties.h"
#include "core/request.h"

#define ROUTING_KEY_HEADER "delayd-routing-key"

static void add_own_headers(struct buffer *out, const struct sender *sender,
                            const struct message *message, int64_t plugin_delay_ms)
{
    int64_t delay_ms = message->due_ms - message->received_ms;
    field_add_integer(out, "x-delay",
                      plugin_delay_ms ? plugin_delay_ms : -(delay_ms > 0 ? delay_ms : 0));
    field_add_text(out, ID_HEADER, bytes_of(message_name(sender->tag, message).text));
    field_add_long(out, "delayd-due", message->due_ms);
    if (message->key.data)
        field_add_text(out, "delayd-key", message->key);
    if (message->recheck_ms || message->attempts)
        field_add_integer(out, "delayd-attempt", (int64_t)message->attempts + 1);
}

static bool add_retry_headers(struct outgoing *outgoing, const struct route_config *route,
                              struct bytes headers, struct error *error)
{
    int64_t retries;
    struct error unreadable;
    /* An operator who retries a message that failed for its count starts the count again. */
    if (!request_retries(headers, &retries, &unreadable))
        retries = 0;
    field_add_integer(&outgoing->headers, RETRY_HEADER, retries + 1);
    if (!route->return_to.count)
        return true;
    if (!field_find(headers, ROUTING_KEY_HEADER).type)
        field_add_text(&outgoing->headers, ROUTING_KEY_HEADER, outgoing->routing_key);
    outgoing->exchange = "";
    return request_return_queue(headers, route, &outgoing->routing_key, error);
}

/* `added` holds the headers that delayd has set, which replace any of the same name. */
static bool is_passed_on(struct bytes name, const struct route_config *route, struct bytes added)
{
    if (bytes_start_with(name, "delayd-"))
        return route->backoff.count && !field_find(added, bytes_printable(name).text).type;
    if (route->return_to.count && (bytes_are(name, "CC") || bytes_are(name, "BCC")))
        return false;
    return !request_has_header(name);
}

bool outgoing_prepare(struct outgoing *outgoing, const struct sender *sender,
                      const struct message *message, int64_t plugin_delay_ms, struct error *error)
{
    struct properties properties;
    if (!properties_decode(message->properties, &properties))
        return error_set(error, "its properties are malformed");
    struct bytes headers = properties.values[PROPERTY_HEADERS];
    struct buffer *out = &outgoing->headers;
    out->size = 0;
    outgoing->exchange = sender->route->target;
    outgoing->routing_key = message->routing_key;

    add_own_headers(out, sender, message, plugin_delay_ms);
    struct bytes *user = &properties.values[PROPERTY_USER_ID];
    if (user->data && sender->login && !bytes_are(*user, sender->login)) {
        field_add_text(out, "delayd-user-id", *user);
        *user = (struct bytes){0};
    }
    if (sender->route->backoff.count && !add_retry_headers(outgoing, sender->route, headers, error))
        return false;

    size_t added = out->size;
    struct reader reader = reader_of(headers);
    struct field field;
    while (field_next(&reader, &field))
        if (is_passed_on(field.name, sender->route, bytes_at(out->data, added)))
            buffer_add(out, field.whole);
    if (reader.failed)
        return error_set(error, "its headers are malformed");

    properties.values[PROPERTY_HEADERS] = buffer_bytes(out);
    outgoing->properties.size = 0;
    properties_encode(&properties, &outgoing->properties);
    return outgoing->properties.size <= sender->properties_limit ||
           error_set(error,
                     "its headers, with delayd's own, take %zu bytes, and the broker's frame_max "
                     "leaves room for %zu",
                     outgoing->properties.size, sender->properties_limit);
}

void outgoing_free(struct outgoing *outgoing)
{
    buffer_free(&outgoing->properties);
    buffer_free(&outgoing->headers);
}
