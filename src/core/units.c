#include "core/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "core/bytes.h"

enum {
    SPELLINGS = 6,
    MAX_DIGITS = 18
};

struct unit {
    int64_t scale;
    const char *spellings[SPELLINGS]; /* the first is the one printed */
};

struct measure {
    const struct unit *units; /* largest first */
    size_t count;
    const char *hint;
};

static const struct unit time_units[] = {
    {DAY_MS, {"d", "day", "days"}},
    {HOUR_MS, {"h", "hr", "hrs", "hour", "hours"}},
    {MINUTE_MS, {"m", "min", "mins", "minute", "minutes"}},
    {SECOND_MS, {"s", "sec", "secs", "second", "seconds"}},
    {1, {"ms", "msec", "millisecond", "milliseconds"}},
};

static const struct unit size_units[] = {
    {(int64_t)(1024 * MEGABYTE), {"GB", "G", "GiB"}},
    {(int64_t)MEGABYTE, {"MB", "M", "MiB"}},
    {(int64_t)KILOBYTE, {"KB", "K", "KiB"}},
    {1, {"B", "byte", "bytes"}},
};

static const struct measure durations = {time_units, COUNT_OF(time_units),
                                         "write a number and ms, s, m, h or d, such as 30s"};
static const struct measure sizes = {size_units, COUNT_OF(size_units),
                                     "write a number and KB, MB or GB, such as 64MB"};

/* digits / divisor, so that 1.1s is exactly 1100ms. */
struct decimal {
    int64_t digits;
    int64_t divisor;
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

/* These readers return what is wrong, or NULL, and move `cursor` past what they read. */
static const char *read_decimal(const char **cursor, struct decimal *number)
{
    *number = (struct decimal){0, 1};
    bool fraction = false;
    int count = 0;
    for (;; (*cursor)++) {
        char next = **cursor;
        if (next == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (!isdigit((unsigned char)next))
            return count ? NULL : "is not understood";
        if (++count > MAX_DIGITS)
            return "is too large";
        number->digits = number->digits * 10 + (next - '0');
        number->divisor *= fraction ? 10 : 1;
    }
}

static const char *read_unit(const char **cursor, const struct measure *measure, int64_t *scale)
{
    const char *word = *cursor;
    while (isalpha((unsigned char)**cursor))
        (*cursor)++;
    size_t size = (size_t)(*cursor - word);
    if (!size)
        return *word ? "is not understood" : "has no unit";
    for (const struct unit *unit = measure->units; unit < measure->units + measure->count; unit++) {
        for (size_t i = 0; i < SPELLINGS && unit->spellings[i]; i++) {
            if (strlen(unit->spellings[i]) == size &&
                !strncasecmp(unit->spellings[i], word, size)) {
                *scale = unit->scale;
                return NULL;
            }
        }
    }
    return "has an unknown unit";
}

/* Terms add up, as in "1h 30m". Their units must fall, so a list that lost its commas is refused.
 */
static const char *read_terms(const char *cursor, const struct measure *measure, int64_t *total)
{
    int64_t previous_scale = INT64_MAX;
    do {
        struct decimal number;
        int64_t scale = 0;
        int64_t product;
        const char *fault = read_decimal(&cursor, &number);
        cursor = skip_spaces(cursor);
        if (fault || (fault = read_unit(&cursor, measure, &scale)))
            return fault;
        if (scale >= previous_scale)
            return "is not understood";
        if (__builtin_mul_overflow(number.digits, scale, &product) ||
            __builtin_add_overflow(*total, product / number.divisor, total))
            return "is too large";
        if (product % number.divisor)
            return "is finer than the smallest unit";
        previous_scale = scale;
        cursor = skip_spaces(cursor);
    } while (*cursor);
    return NULL;
}

static bool parse(const char *text, const struct measure *measure, int64_t *amount,
                  struct error *error)
{
    int64_t total = 0;
    bool zero = bytes_are(bytes_trim(bytes_of(text)), "0");
    const char *fault = zero ? NULL : read_terms(skip_spaces(text), measure, &total);
    if (fault)
        return error_set(error, "\"%s\" %s: %s", bytes_printable(bytes_of(text)).text, fault,
                         measure->hint);
    *amount = total;
    return true;
}

static struct quantity_text format(int64_t amount, const struct measure *measure)
{
    const struct unit *unit = measure->units;
    while (amount % unit->scale)
        unit++;
    struct quantity_text out;
    snprintf(out.text, sizeof out.text, "%" PRId64 "%s", amount / unit->scale, unit->spellings[0]);
    return out;
}

bool duration_parse(const char *text, int64_t *duration_ms, struct error *error)
{
    return parse(text, &durations, duration_ms, error);
}

bool size_parse(const char *text, int64_t *size_bytes, struct error *error)
{
    return parse(text, &sizes, size_bytes, error);
}

struct quantity_text duration_format(int64_t duration_ms)
{
    return duration_ms ? format(duration_ms, &durations) : (struct quantity_text){"0s"};
}

struct quantity_text size_format(int64_t size_bytes)
{
    return size_bytes ? format(size_bytes, &sizes) : (struct quantity_text){"0B"};
}
