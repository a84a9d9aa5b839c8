/* Durations and sizes as people write them. */
#ifndef DELAYD_CORE_UNITS_H
#define DELAYD_CORE_UNITS_H

#include <stdint.h>

#include "core/error.h"

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
#define KILOBYTE ((size_t)1024)
#define MEGABYTE (1024 * KILOBYTE)

struct quantity_text {
    char text[32];
};

bool duration_parse(const char *text, int64_t *duration_ms, struct error *error);
bool size_parse(const char *text, int64_t *size_bytes, struct error *error);

/* In the largest unit that is exact: "2h", "90s". Queue names are made of this, so it is stable. */
struct quantity_text duration_format(int64_t duration_ms);
struct quantity_text size_format(int64_t size_bytes);

#endif
