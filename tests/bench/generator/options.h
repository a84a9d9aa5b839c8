/* The command line. Strings point into argv or into memory that lasts as long as the process. */
#ifndef LOAD_OPTIONS_H
#define LOAD_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    NAMES_MAX = 500,
    LABEL_BYTES = 16 /* the start of each body: the run's tag and the message's number */
};

struct names {
    const char *items[NAMES_MAX];
    size_t count;
};

struct options {
    struct names urls;
    struct names exchanges;
    struct names queues;
    struct names routing_keys;
    int64_t count;
    int64_t rate;
    int64_t size;
    int64_t window;
    int64_t as_delivered;
    int64_t delay_ms;
    int64_t spread_ms;
    int64_t due_ms;
    int64_t absolute;
    int64_t keys;
    int64_t group;
    int64_t batch;
    int64_t retry_ms;
    int64_t series_ms;
    int64_t linger_ms;
    int64_t patience_ms;
    int64_t timeout_ms;
};

/* Exits with status 64 on a mistake. */
void options_parse(struct options *options, int argc, char **argv);

#endif
