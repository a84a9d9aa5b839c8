/* send: one message to an intake, as a producer would publish it. */
#include <errno.h>

#include "core/properties.h"
#include "core/request.h"
#include "core/units.h"
#include "delayctl/command.h"

#define LARGEST_BODY (128 * MEGABYTE)

static bool fits(const char *what, struct bytes text, struct error *error)
{
    return text.size <= SHORT_STRING_BYTES ||
           error_set(error, "%s has at most %d bytes", what, SHORT_STRING_BYTES);
}

static struct bytes given(const struct options *options, enum option_name name)
{
    return options->texts[name] ? bytes_of(options->texts[name]) : (struct bytes){0};
}

static bool encode_headers(const struct options *options, struct buffer *headers,
                           struct error *error)
{
    const char *const *texts = options->texts;
    const struct names *others = &options->filter->texts[FILTER_HEADER];
    if (texts[OPTION_DELAY] && texts[OPTION_AT])
        return error_set(error, "give --delay or --at, not both");
    if (texts[OPTION_DELAY])
        field_add_integer(headers, "x-delay", options->numbers[OPTION_DELAY]);
    if (texts[OPTION_AT])
        field_add_long(headers, "x-delay-until", options->numbers[OPTION_AT]);
    if (texts[OPTION_KEY])
        field_add_text(headers, "x-delay-key", given(options, OPTION_KEY));
    if (texts[OPTION_ACTION])
        field_add_text(headers, "x-delay-action", given(options, OPTION_ACTION));
    for (size_t i = 0; i < others->count; i++) {
        struct bytes name = bytes_at(others->items[i], strcspn(others->items[i], "="));
        if (!fits("a header's name", name, error))
            return false;
        field_begin(headers, name, 'S');
        buffer_add_sized(headers, bytes_of(others->items[i] + name.size + 1), 4);
    }
    return true;
}

static bool encode_properties(const struct options *options, struct buffer *encoded,
                              struct error *error)
{
    struct buffer headers = {0};
    struct properties properties = {
        .values = {[PROPERTY_DELIVERY_MODE] = DELIVERY_PERSISTENT,
                   [PROPERTY_MESSAGE_ID] = given(options, OPTION_MESSAGE_ID),
                   [PROPERTY_CONTENT_TYPE] = given(options, OPTION_CONTENT_TYPE)}};
    bool valid = fits("--routing-key", given(options, OPTION_ROUTING_KEY), error) &&
                 fits("--message-id", properties.values[PROPERTY_MESSAGE_ID], error) &&
                 fits("--content-type", properties.values[PROPERTY_CONTENT_TYPE], error) &&
                 encode_headers(options, &headers, error);
    properties.values[PROPERTY_HEADERS] = buffer_bytes(&headers);
    if (valid)
        properties_encode(&properties, encoded);
    buffer_free(&headers);
    return valid;
}

static bool read_body(const char *argument, struct buffer *body, struct error *error)
{
    if (!argument || strcmp(argument, "-") != 0) {
        buffer_add(body, bytes_of(argument ? argument : ""));
        return true;
    }
    for (size_t got = 1; got > 0 && body->size <= LARGEST_BODY; body->size += got) {
        buffer_reserve(body, BUFSIZ);
        got = fread(body->data + body->size, 1, BUFSIZ, stdin);
    }
    if (ferror(stdin))
        return error_set(error, "cannot read the body: %s", strerror(errno));
    return body->size <= LARGEST_BODY ||
           error_set(error, "a body has at most %s", size_format(LARGEST_BODY).text);
}

static void print_result(const struct command *command, const struct route_config *route,
                         const struct request *request)
{
    bool withdraws = request->action >= ACTION_CANCEL;
    if (command->json)
        display_json(json_pack("{ss sb}", "route", route->name, "confirmed", true));
    else if (withdraws)
        printf("Sent %s to route %s.\n", request_action_name(request->action), route->name);
    else
        printf("Sent to route %s, due %s.\n", route->name,
               request->due_ms > command->now_ms
                   ? display_relative(request->due_ms, command->now_ms).text
                   : "now");
}

static bool send_message(struct command *command, const struct route_config *route,
                         struct buffer *properties, struct buffer *body, struct error *error)
{
    if (!encode_properties(&command->options, properties, error))
        return command_misused(command);
    /* What the daemon would put in the failed list is refused here. */
    struct message message = {.received_ms = command->now_ms,
                              .properties = buffer_bytes(properties)};
    struct request request;
    if (!request_read(&message, false, route, command->config->max_delay_ms, &request, error))
        return command_misused(command);
    if (!command->arguments[1] && request.action < ACTION_CANCEL) {
        error_format(error, "send needs a BODY, or - to read it from standard input");
        return command_misused(command);
    }
    if (!read_body(command->arguments[1], body, error))
        return false;

    const char *routing_key = command->options.texts[OPTION_ROUTING_KEY];
    struct publication publication = {.exchange = route->intake,
                                      .routing_key = bytes_of(routing_key ? routing_key : ""),
                                      .mandatory = true,
                                      .properties = message.properties,
                                      .body = buffer_bytes(body)};
    struct broker *broker = &command->broker;
    if (!broker_open(broker, command->config, ANY_NODE) || !broker_publish(broker, &publication))
        return broker_said(broker, AMQP_NOT_FOUND)
                   ? error_set(error, "intake %s does not exist until delayd has run route %s",
                               route->intake, route->name)
                   : broker_error(broker, error);
    print_result(command, route, &request);
    return true;
}

bool send_run(struct command *command, struct error *error)
{
    struct buffer properties = {0};
    struct buffer body = {0};
    const struct route_config *route =
        command_configured_route(command, command->arguments[0], error);
    bool sent = route && send_message(command, route, &properties, &body, error);
    buffer_free(&body);
    buffer_free(&properties);
    return sent;
}
