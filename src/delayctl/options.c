#include "delayctl/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "core/due.h"
#include "core/units.h"
#include "runtime/config.h"

enum kind {
    FLAG,
    TEXT,
    COUNT,
    DURATION,
    TIME
};

enum {
    /* getopt_long() returns an option's number plus this, which no letter reaches. */
    FIRST_CODE = 256
};

static const struct definition {
    const char *name;
    enum kind kind;
    const char *value;
    const char *meaning;
} definitions[OPTION_COUNT] = {
    [OPTION_ID] = {"id", TEXT, "ID", "the delayd-id"},
    [OPTION_MESSAGE_ID] = {"message-id", TEXT, "TEXT", "the message_id property"},
    [OPTION_ROUTING_KEY] = {"routing-key", TEXT, "TEXT", "the routing key"},
    [OPTION_KEY] = {"key", TEXT, "KEY", "the x-delay-key"},
    [OPTION_KEY_PREFIX] = {"key-prefix", TEXT, "TEXT", "how the x-delay-key begins"},
    [OPTION_HEADER] = {"header", TEXT, "NAME=VALUE", "a header; may be repeated"},
    [OPTION_DUE_AFTER] = {"due-after", TIME, "TIME", "due then or later"},
    [OPTION_DUE_BEFORE] = {"due-before", TIME, "TIME", "due earlier"},
    [OPTION_RECEIVED_AFTER] = {"received-after", TIME, "TIME", "received then or later"},
    [OPTION_RECEIVED_BEFORE] = {"received-before", TIME, "TIME", "received earlier"},
    [OPTION_ROUTE] = {"route", TEXT, "ROUTE", "this route only"},
    [OPTION_REASON] = {"reason", TEXT, "TEXT", "part of the reason for the failure"},
    [OPTION_LIMIT] = {"limit", COUNT, "N", "at most this many for each route"},
    [OPTION_YES] = {"yes", FLAG, "", "do it, instead of only counting"},
    [OPTION_OUTDATED] = {"outdated", FLAG, "", "even if its key is pending again, or done"},
    [OPTION_SPAN] = {"span", DURATION, "DURATION", "how far to look ahead"},
    [OPTION_RATE] = {"rate", COUNT, "N", "messages a second, for routes that set no rate"},
    [OPTION_DELAY] = {"delay", DURATION, "DURATION", "deliver after this long"},
    [OPTION_AT] = {"at", TIME, "TIME", "deliver then"},
    [OPTION_ACTION] = {"action", TEXT, "ACTION", "replace, if-new, cancel or done"},
    [OPTION_CONTENT_TYPE] = {"content-type", TEXT, "TYPE", "the content_type property"},
    [OPTION_VHOST] = {"vhost", TEXT, "VHOST", "take this vhost's records and skip the others"},
    [OPTION_COPY] = {"copy", FLAG, "", "accept records that came from this installation"},
    [OPTION_LOGIN] = {"login", TEXT, "NAME", "the login that gets the role"},
    [OPTION_BINDINGS] = {"bindings", TEXT, "FILE", "what rabbitmqctl list_bindings printed, or -"},
    [OPTION_CONFIG] = {"config", TEXT, "FILE", "also -c; the default is " DELAYD_CONFIG_PATH},
    [OPTION_JSON] = {"json", FLAG, "", "print JSON"},
    [OPTION_HELP] = {"help", FLAG, "", "describe a command"},
    [OPTION_VERSION] = {"version", FLAG, "", "print the version"},
};

bool options_read_time(const char *text, int64_t now_ms, int64_t *time_ms, struct error *error)
{
    int64_t offset_ms = 0;
    bool relative = *text == '+' || *text == '-';
    if (relative && !duration_parse(text + 1, &offset_ms, error))
        return false;
    if (offset_ms > DUE_LIMIT_MS)
        return error_set(error, "\"%s\" is too far away", bytes_printable(bytes_of(text)).text);
    *time_ms = *text == '-' ? now_ms - offset_ms : now_ms + offset_ms;
    if (relative || strcmp(text, "now") == 0 || due_parse_date(bytes_of(text), time_ms))
        return true;
    if (*text && text[strspn(text, "0123456789")] == '\0')
        return due_read_time(
            (struct field){.type = 'S', .name = bytes_of("a number"), .value = bytes_of(text)},
            time_ms, error);
    return error_set(error,
                     "\"%s\" is not a time: write now, +10m, -2h, 2030-01-31T09:00:00Z or epoch "
                     "milliseconds",
                     bytes_printable(bytes_of(text)).text);
}

static bool read_count(const char *text, int64_t *count, struct error *error)
{
    char *end;
    errno = 0;
    *count = strtoll(text, &end, 10);
    return (*count > 0 && *end == '\0' && errno == 0) ||
           error_set(error, "\"%s\" is not a whole number above 0",
                     bytes_printable(bytes_of(text)).text);
}

static bool read_value(struct options *options, enum option_name name, const char *text,
                       int64_t now_ms, struct error *error)
{
    int64_t *number = &options->numbers[name];
    bool repeated = options->texts[name] && definitions[name].kind != FLAG;
    options->texts[name] = text;
    if (name < OPTION_DUE_AFTER)
        return filter_add(options->filter, (enum filter_text)name, text, error);
    if (repeated)
        return error_set(error, "it may be given only once");
    if (definitions[name].kind == COUNT)
        return read_count(text, number, error);
    if (definitions[name].kind == DURATION)
        return duration_parse(text, number, error) &&
               (*number <= DUE_LIMIT_MS || error_set(error, "that is too long"));
    if (definitions[name].kind == TIME && !options_read_time(text, now_ms, number, error))
        return false;
    if (name <= OPTION_RECEIVED_BEFORE)
        options->filter->times_ms[name - OPTION_DUE_AFTER] = *number;
    return true;
}

bool options_parse(struct options *options, int count, char **arguments, int64_t now_ms,
                   struct error *error)
{
    struct option table[OPTION_COUNT + 1] = {0};
    for (int i = 0; i < OPTION_COUNT; i++)
        table[i] =
            (struct option){definitions[i].name, definitions[i].kind != FLAG, NULL, FIRST_CODE + i};
    *options = (struct options){.filter = filter_new(),
                                .words = xcalloc((size_t)count + 1, sizeof(char *))};
    /* The leading '-' has words returned in place, as code 1, whatever POSIXLY_CORRECT says. */
    for (int code, at = 1; (code = getopt_long(count, arguments, "-:c:h", table, NULL)) != -1;
         at = optind) {
        if (code == '?' || code == ':')
            return error_set(error, code == ':' ? "%s needs a value" : "%s is not an option",
                             bytes_printable(bytes_of(arguments[at])).text);
        if (code == 1) {
            options->words[options->word_count++] = optarg;
            continue;
        }
        int letter = code == 'c' ? OPTION_CONFIG : OPTION_HELP;
        enum option_name name = (enum option_name)(code >= FIRST_CODE ? code - FIRST_CODE : letter);
        if (!read_value(options, name, optarg ? optarg : "", now_ms, error))
            return error_set(error, "--%s: %s", definitions[name].name, error->text);
    }
    while (optind < count)
        options->words[options->word_count++] = arguments[optind++];
    return true;
}

void options_free(struct options *options)
{
    filter_free(options->filter);
    free((void *)options->words);
}

bool options_check(const struct options *options, uint32_t allowed, uint32_t single,
                   struct error *error)
{
    for (unsigned i = 0; i < OPTION_COUNT; i++) {
        if (options->texts[i] && !(allowed >> i & 1))
            return error_set(error, "--%s does not go with this command", definitions[i].name);
        if (i < FILTER_TEXT_COUNT && single >> i & 1 && options->filter->texts[i].count > 1)
            return error_set(error, "--%s may be given only once", definitions[i].name);
    }
    return true;
}

void options_describe(uint32_t set)
{
    for (unsigned i = 0; i < OPTION_COUNT; i++) {
        const struct definition *option = &definitions[i];
        if (set >> i & 1)
            printf("  --%s %-*s %s\n", option->name, 23 - (int)strlen(option->name), option->value,
                   option->meaning);
    }
}
