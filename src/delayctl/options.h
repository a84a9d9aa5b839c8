/* The command line. */
#ifndef DELAYD_DELAYCTL_OPTIONS_H
#define DELAYD_DELAYCTL_OPTIONS_H

#include "core/filter.h"

/* The first two runs are in the order of enum filter_text and enum filter_time. */
enum option_name {
    OPTION_ID,
    OPTION_MESSAGE_ID,
    OPTION_ROUTING_KEY,
    OPTION_KEY,
    OPTION_KEY_PREFIX,
    OPTION_HEADER,
    OPTION_DUE_AFTER,
    OPTION_DUE_BEFORE,
    OPTION_RECEIVED_AFTER,
    OPTION_RECEIVED_BEFORE,
    OPTION_ROUTE,
    OPTION_REASON,
    OPTION_LIMIT,
    OPTION_YES,
    OPTION_OUTDATED,
    OPTION_SPAN,
    OPTION_RATE,
    OPTION_DELAY,
    OPTION_AT,
    OPTION_ACTION,
    OPTION_CONTENT_TYPE,
    OPTION_VHOST,
    OPTION_COPY,
    OPTION_LOGIN,
    OPTION_BINDINGS,
    OPTION_CONFIG,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT
};

/* A set of options is a mask of these. */
#define OPTION(name) (UINT32_C(1) << OPTION_##name)
#define FILTER_OPTIONS (OPTION(REASON) - 1)
#define GLOBAL_OPTIONS (OPTION(CONFIG) | OPTION(JSON) | OPTION(HELP) | OPTION(VERSION))

/* The text is borrowed from the arguments. */
struct options {
    const char *texts[OPTION_COUNT]; /* NULL if it was not given; empty for a flag */
    int64_t numbers[OPTION_COUNT];   /* of counts, durations and times, the last two in ms */
    struct filter *filter;
    char **words; /* all that is not an option */
    size_t word_count;
};

/* Options may stand anywhere. options_free() is needed after a failure too. */
bool options_parse(struct options *options, int count, char **arguments, int64_t now_ms,
                   struct error *error);
void options_free(struct options *options);

/* Fails if one was given that is not in `allowed`, or twice if it is in `single`. */
bool options_check(const struct options *options, uint32_t allowed, uint32_t single,
                   struct error *error);

/* "now", "+10m", "-2h", RFC 3339, or epoch milliseconds. */
bool options_read_time(const char *text, int64_t now_ms, int64_t *time_ms, struct error *error);

/* Prints a line for each option of the set. */
void options_describe(uint32_t set);

#endif
