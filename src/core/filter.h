/* The filters of delayctl, which the daemon also applies as purge rules. */
#ifndef DELAYD_CORE_FILTER_H
#define DELAYD_CORE_FILTER_H

#include "core/error.h"
#include "core/message.h"
#include "core/settings.h"

enum filter_text {
    FILTER_ID,
    FILTER_MESSAGE_ID,
    FILTER_ROUTING_KEY,
    FILTER_KEY,
    FILTER_KEY_PREFIX,
    FILTER_HEADER, /* "name=value" */
    FILTER_TEXT_COUNT
};

/* "After" includes its moment and "before" does not, so that one time splits a set in two. */
enum filter_time {
    FILTER_DUE_AFTER,
    FILTER_DUE_BEFORE,
    FILTER_RECEIVED_AFTER,
    FILTER_RECEIVED_BEFORE,
    FILTER_TIME_COUNT
};

enum {
    FILTER_VALUES = 100, /* of one kind */
    FILTER_VALUE_BYTES = 1024
};

/* A message must have every header, and one value of each other kind that has any. */
struct filter {
    struct names texts[FILTER_TEXT_COUNT];
    int64_t times_ms[FILTER_TIME_COUNT];
};

/* Matches every message. */
struct filter *filter_new(void);

/* From the JSON that a purge rule stores. NULL on error. */
struct filter *filter_parse(struct bytes json, struct error *error);
void filter_free(struct filter *filter);

/* That JSON, which the caller frees. */
char *filter_format(const struct filter *filter);

bool filter_add(struct filter *filter, enum filter_text kind, const char *value,
                struct error *error);
bool filter_is_empty(const struct filter *filter);

/* The route is not the filter's concern. `tag` is as for message_name(). */
bool filter_matches(const struct filter *filter, const char *tag, const struct message *message);

#endif
