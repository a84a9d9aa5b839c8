/* Numbers, times and producers' bytes, for people to read. */
#ifndef DELAYD_DELAYCTL_DISPLAY_H
#define DELAYD_DELAYCTL_DISPLAY_H

#include <jansson.h>

#include "core/buffer.h"

struct phrase {
    char text[80];
};

/* "1,234" */
struct phrase display_count(int64_t count);

/* "1 message", "1,234 messages" */
struct phrase display_many(int64_t count, const char *noun);

/* The two largest units: "3h 20m". */
struct phrase display_span(int64_t span_ms);

/* "in 3h 20m", "5s ago" */
struct phrase display_relative(int64_t time_ms, int64_t now_ms);

/* RFC 3339 in UTC, so that it can be pasted into a filter. */
struct phrase display_time(int64_t time_ms);
struct phrase display_exact_time(int64_t time_ms);

/* In characters. */
size_t display_width(const char *text);

/* Text on which a terminal does not act, cut to `width` characters. The caller frees it. */
NEVER_NULL char *display_bytes(struct bytes bytes, size_t width);

/* One word for a POSIX shell. The caller frees it. */
NEVER_NULL char *display_shell_word(const char *text);

/* Prints a value on one line, and releases it. */
void display_json(json_t *value);

#endif
