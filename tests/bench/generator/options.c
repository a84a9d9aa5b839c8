#include "options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <sysexits.h>

#include "core/alloc.h"
#include "link.h"

#define DAY_MS INT64_C(86400000)
#define AT(field) offsetof(struct options, field)

/* A `most` of 0 makes a list of names. */
static const struct setting {
    const char *name;
    size_t offset;
    int64_t initial, least, most;
    const char *help;
} SETTINGS[] = {
    {"url", AT(urls), 0, 0, 0, "amqp:// on loopback; the next is tried when one fails"},
    {"exchange", AT(exchanges), 0, 0, 0, "where to publish, in turn"},
    {"routing-key", AT(routing_keys), 0, 0, 0, "used in turn; default: load"},
    {"queue", AT(queues), 0, 0, 0, "what to consume; with none, only publish"},
    {"count", AT(count), 1000, 1, 50000000, "messages"},
    {"rate", AT(rate), 0, 0, 1000000, "messages a second; 0 is flat out"},
    {"size", AT(size), 256, LABEL_BYTES, 8 << 20, "bytes in a body"},
    {"window", AT(window), 2000, 1, 100000, "most publishes that await a confirm"},
    {"delay-ms", AT(delay_ms), 0, 0, 3650 * DAY_MS, "delay of each message"},
    {"spread-ms", AT(spread_ms), 0, 0, 3650 * DAY_MS, "add a random delay of up to this"},
    {"due-ms", AT(due_ms), 0, 0, 36500 * DAY_MS, "count delays from this epoch time, not from now"},
    {"absolute", AT(absolute), 0, 0, 1, "1: send x-delay-until in place of x-delay"},
    {"keys", AT(keys), 0, 0, 1, "1: give each message an x-delay-key of its own"},
    {"as-delivered", AT(as_delivered), 0, 0, 1, "1: add headers like those that delayd adds"},
    {"group", AT(group), 0, 0, 10000, "make ordered groups of this size"},
    {"batch", AT(batch), 0, 0, 10000, "publish JSON batches of this many records"},
    {"retry-ms", AT(retry_ms), 0, 0, DAY_MS, "reject each message once; it is due this much later"},
    {"series-ms", AT(series_ms), 0, 0, DAY_MS, "also report lateness in steps of arrival time"},
    {"linger-ms", AT(linger_ms), 300, 0, DAY_MS, "after the last arrival, wait for duplicates"},
    {"patience-ms", AT(patience_ms), 60000, 1, DAY_MS, "give up if all is due and nothing comes"},
    {"timeout-ms", AT(timeout_ms), 600000, 1, DAY_MS, "give up in any case"},
};

static _Noreturn void refuse(const char *option, const char *problem)
{
    fprintf(stderr, "load: --%s %s; see --help\n", option, problem);
    exit(EX_USAGE);
}

static _Noreturn void print_help(void)
{
    puts("Usage: load --url URL --exchange NAME [OPTION VALUE]...\n"
         "Publishes numbered, persistent messages with confirms, and accounts for each.\n"
         "Prints a line of JSON when publishing has ended, and another when the run has.\n"
         "SIGUSR1 ends the publishing, and SIGTERM or SIGINT the run.\n");
    for (const struct setting *at = SETTINGS; at < SETTINGS + COUNT_OF(SETTINGS); at++) {
        if (at->most)
            printf("  --%-12s %s (%lld)\n", at->name, at->help, (long long)at->initial);
        else
            printf("  --%-12s %s (may be repeated)\n", at->name, at->help);
    }
    exit(0);
}

static void *field_of(struct options *options, const struct setting *setting)
{
    return (char *)options + setting->offset;
}

static void set(struct options *options, const struct setting *setting, const char *text)
{
    if (!setting->most) {
        struct names *names = field_of(options, setting);
        if (names->count == NAMES_MAX)
            refuse(setting->name, "is repeated too often");
        names->items[names->count++] = text;
        return;
    }
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (errno || end == text || *end || value < setting->least || value > setting->most)
        refuse(setting->name, xasprintf("must be a whole number from %lld to %lld",
                                        (long long)setting->least, (long long)setting->most));
    *(int64_t *)field_of(options, setting) = value;
}

static void check(const struct options *options)
{
    if (!options->urls.count)
        refuse("url", "is required");
    if (!options->exchanges.count)
        refuse("exchange", "is required");
    for (size_t i = 0; i < options->urls.count; i++)
        if (!link_url_is_loopback(options->urls.items[i]))
            refuse("url", "must be amqp:// with a numeric loopback address");
    if (options->group && (options->keys || options->count % options->group))
        refuse("group", "must divide --count, and does not go with --keys");
    if (options->batch * options->size > 64 << 20)
        refuse("batch", "times --size must not exceed 64 MB");
}

void options_parse(struct options *options, int argc, char **argv)
{
    struct option known[COUNT_OF(SETTINGS) + 2] = {[COUNT_OF(SETTINGS)] = {.name = "help"}};
    *options = (struct options){0};
    for (size_t i = 0; i < COUNT_OF(SETTINGS); i++) {
        known[i] = (struct option){.name = SETTINGS[i].name, .has_arg = required_argument};
        if (SETTINGS[i].most)
            *(int64_t *)field_of(options, &SETTINGS[i]) = SETTINGS[i].initial;
    }
    for (int found, index = 0; (found = getopt_long(argc, argv, "", known, &index)) != -1;) {
        if (found == '?')
            exit(EX_USAGE);
        if (index == COUNT_OF(SETTINGS))
            print_help();
        set(options, &SETTINGS[index], optarg);
    }
    if (optind < argc)
        refuse("OPTION", "must come before each value");
    if (!options->routing_keys.count)
        options->routing_keys = (struct names){.items = {"load"}, .count = 1};
    check(options);
}
