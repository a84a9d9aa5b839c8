#include "delayctl/display.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "core/units.h"
#include "runtime/escape.h"

static PRINTF_LIKE(1, 2) struct phrase phrase_of(const char *format, ...)
{
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

struct phrase display_count(int64_t count)
{
    struct phrase groups = {""};
    for (; count >= 1000; count /= 1000)
        groups = phrase_of(",%03d%s", (int)(count % 1000), groups.text);
    return phrase_of("%" PRId64 "%s", count, groups.text);
}

struct phrase display_many(int64_t count, const char *noun)
{
    return phrase_of("%s %s%s", display_count(count).text, noun, count == 1 ? "" : "s");
}

struct phrase display_span(int64_t span_ms)
{
    static const int64_t units_ms[] = {DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS};
    static const char letters[] = "dhms";
    for (size_t i = 0; i < COUNT_OF(units_ms); i++) {
        int64_t whole = span_ms / units_ms[i];
        int64_t rest = i + 1 < COUNT_OF(units_ms) ? span_ms % units_ms[i] / units_ms[i + 1] : 0;
        if (whole && rest)
            return phrase_of("%" PRId64 "%c %" PRId64 "%c", whole, letters[i], rest,
                             letters[i + 1]);
        if (whole)
            return phrase_of("%" PRId64 "%c", whole, letters[i]);
    }
    return phrase_of("%" PRId64 "ms", span_ms);
}

struct phrase display_relative(int64_t time_ms, int64_t now_ms)
{
    return time_ms > now_ms ? phrase_of("in %s", display_span(time_ms - now_ms).text)
                            : phrase_of("%s ago", display_span(now_ms - time_ms).text);
}

static struct phrase date_and_time(int64_t time_ms, const char *fraction)
{
    struct phrase phrase = {""};
    struct tm parts;
    time_t seconds = time_ms / 1000;
    if (gmtime_r(&seconds, &parts))
        strftime(phrase.text, sizeof phrase.text, "%Y-%m-%dT%H:%M:%S", &parts);
    return phrase_of("%s%sZ", phrase.text, fraction);
}

struct phrase display_time(int64_t time_ms)
{
    return date_and_time(time_ms, "");
}

struct phrase display_exact_time(int64_t time_ms)
{
    return date_and_time(time_ms, phrase_of(".%03d", (int)(time_ms % 1000)).text);
}

static bool begins_character(uint8_t byte)
{
    return (byte & 0xc0) != 0x80;
}

size_t display_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += begins_character((uint8_t)*text);
    return width;
}

/* How many bytes the first `width` characters take, at four bytes each at most. */
static size_t size_of_first(struct bytes bytes, size_t width)
{
    size_t size = 0;
    for (size_t seen = 0; size < bytes.size && size / 4 < width; size++)
        if (begins_character(bytes.data[size]) && seen++ == width)
            break;
    return size;
}

char *display_bytes(struct bytes bytes, size_t width)
{
    struct buffer plain = {0};
    size_t size = size_of_first(bytes, width);
    for (size_t i = 0; i < size; i++)
        buffer_add(&plain, bytes.data[i] ? bytes_at(bytes.data + i, 1) : bytes_of("\\x00"));
    buffer_printf(&plain, "%s", "");
    char *text = escape_text((const char *)plain.data);
    buffer_free(&plain);
    if (size == bytes.size && display_width(text) <= width)
        return text;
    char *cut = xasprintf("%.*s...", (int)size_of_first(bytes_of(text), width - 3), text);
    free(text);
    return cut;
}

char *display_shell_word(const char *text)
{
    struct buffer word = {0};
    buffer_printf(&word, "'");
    for (; *text; text++)
        buffer_printf(&word, "%s%c", *text == '\'' ? "'\\'" : "", *text);
    buffer_printf(&word, "'");
    return (char *)word.data;
}

/* ASCII alone, since JSON would let through control characters that some terminals obey. */
void display_json(json_t *value)
{
    char *text = allocated(json_dumps(allocated(value), JSON_COMPACT | JSON_ENSURE_ASCII));
    puts(text);
    free(text);
    json_decref(value);
}
