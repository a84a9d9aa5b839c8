#include "core/due.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <time.h>

enum {
    TEXT_BYTES = 64
};

/* Read as milliseconds these are before 1974; read as seconds they are the years 2001 to 5138. */
#define LEAST_EPOCH_SECONDS INT64_C(1000000000)
#define MOST_EPOCH_SECONDS INT64_C(100000000000)

static bool to_c_string(struct bytes bytes, char text[TEXT_BYTES])
{
    bytes = bytes_trim(bytes);
    if (bytes.size == 0 || bytes.size >= TEXT_BYTES || memchr(bytes.data, 0, bytes.size))
        return false;
    memcpy(text, bytes.data, bytes.size);
    text[bytes.size] = '\0';
    return true;
}

static double parse_number(struct bytes bytes)
{
    char text[TEXT_BYTES];
    char *end;
    if (!to_c_string(bytes, text) || text[strspn(text, "0123456789+-.eE")] != '\0')
        return NAN;
    double number = strtod(text, &end);
    return *end == '\0' ? number : NAN;
}

/* NAN if it is not a number. Integers beyond 2^53 lose digits, but only past the limit. */
static double number_of(struct field field)
{
    struct reader reader = reader_of(field.value);
    int64_t integer;
    if (field_integer(field, &integer))
        return field.type == 'L' ? (double)(uint64_t)integer : (double)integer;
    if (field.type == 'f') {
        union {
            uint32_t bits;
            float number;
        } single = {.bits = (uint32_t)reader_number(&reader, 4)};
        return single.number;
    }
    if (field.type == 'd') {
        union {
            uint64_t bits;
            double number;
        } wide = {.bits = reader_number(&reader, 8)};
        return wide.number;
    }
    if (field.type == 'D') {
        double divisor = pow(10, (double)reader_number(&reader, 1));
        return (int32_t)reader_number(&reader, 4) / divisor;
    }
    return parse_number(field_text(field));
}

static int64_t round_up(double number)
{
    return (int64_t)ceil(fmax(fmin(number, (double)DUE_LIMIT_MS), (double)-DUE_LIMIT_MS));
}

static bool refuse(struct field field, const char *wanted, struct error *error)
{
    struct printable name = bytes_printable(field.name);
    if (field_text(field).data)
        return error_set(error, "%s must be %s, not \"%s\"", name.text, wanted,
                         bytes_printable(field.value).text);
    bool real = field.type == 'f' || field.type == 'd';
    return error_set(error, "%s must be %s, not %s", name.text, wanted,
                     real ? "infinity or NaN" : field_type_name(field.type));
}

bool due_read_number(struct field field, int64_t *number, struct error *error)
{
    double exact = number_of(field);
    if (!isfinite(exact))
        return refuse(field, "a number", error);
    *number = round_up(exact);
    return true;
}

bool due_read_time(struct field field, int64_t *time_ms, struct error *error)
{
    double exact = number_of(field);
    if (field.type == 'T') {
        struct reader reader = reader_of(field.value);
        *time_ms = round_up((double)reader_number(&reader, 8) * 1000);
    } else if (isfinite(exact)) {
        *time_ms = round_up(exact);
        if (*time_ms >= LEAST_EPOCH_SECONDS && *time_ms < MOST_EPOCH_SECONDS)
            return error_set(error,
                             "%s must be in epoch milliseconds; %" PRId64 " looks like seconds",
                             bytes_printable(field.name).text, *time_ms);
    } else if (!due_parse_date(field_text(field), time_ms)) {
        return refuse(field, "epoch milliseconds, a timestamp or an RFC 3339 time with an offset",
                      error);
    }
    if (*time_ms < 0)
        *time_ms = 0;
    return true;
}

static const char *read_fraction(const char *text, int64_t *fraction_ms)
{
    bool remainder = false;
    *fraction_ms = 0;
    if (text[0] != '.' || !isdigit((unsigned char)text[1]))
        return text;
    text++;
    for (int64_t weight = 100; isdigit((unsigned char)*text); text++, weight /= 10) {
        *fraction_ms += weight * (*text - '0');
        remainder |= weight == 0 && *text != '0';
    }
    *fraction_ms += remainder;
    return text;
}

bool due_parse_date(struct bytes bytes, int64_t *time_ms)
{
    char text[TEXT_BYTES];
    if (!to_c_string(bytes, text) || strspn(text, "0123456789") != 4)
        return false;
    for (char *letter = text; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);

    struct tm parts = {0};
    int64_t fraction_ms;
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (!rest || (*rest != 'T' && *rest != ' '))
        return false;
    rest = strptime(rest + 1, "%H:%M:%S", &parts);
    if (rest)
        rest = strptime(read_fraction(rest, &fraction_ms), "%z", &parts);
    if (!rest || *rest != '\0')
        return false;

    /* timegm() would turn 30 February into March, so the day is converted alone and checked. */
    struct tm day = {.tm_year = parts.tm_year, .tm_mon = parts.tm_mon, .tm_mday = parts.tm_mday};
    int64_t seconds = timegm(&day);
    if (day.tm_mday != parts.tm_mday)
        return false;
    seconds += parts.tm_hour * 3600 + parts.tm_min * 60 + parts.tm_sec - parts.tm_gmtoff;
    *time_ms = seconds * 1000 + fraction_ms;
    return true;
}
