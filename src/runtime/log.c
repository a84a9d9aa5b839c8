#include "runtime/log.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>

#include "runtime/clock.h"
#include "runtime/escape.h"

enum {
    LINE_BYTES = 4096,
    BURST_LINES = MAX_ROUTES + 100, /* one line about each route always fits */
    PERIOD_MS = 30000,
    TALLIES = 128
};

static const struct {
    const char *name;
    int priority;
} levels[] = {
    [LOG_LEVEL_ERROR] = {"error", LOG_ERR},
    [LOG_LEVEL_WARNING] = {"warning", LOG_WARNING},
    [LOG_LEVEL_INFO] = {"info", LOG_INFO},
    [LOG_LEVEL_DEBUG] = {"debug", LOG_DEBUG},
};

/* The lines of one format in the current period. `format` is NULL in a free tally. */
struct tally {
    const char *format;
    enum log_level level;
    int64_t since_ms;
    uint64_t lines;
    char *first_held;
};

/* There is one standard error, so this is the one module with state of its own. */
static struct {
    enum log_level level;
    enum log_format format;
    struct tally tallies[TALLIES];
} logger = {.level = LOG_LEVEL_INFO};

void log_configure(enum log_level level, enum log_format format)
{
    logger.level = level;
    logger.format = format;
}

/* The variable alone is not enough: a child with its output redirected inherits it. */
static bool writes_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!stream || fstat(fileno(stderr), &status) != 0)
        return false;
    char own[48];
    snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, own) == 0;
}

static void format_now(char *out, size_t size)
{
    int64_t now_ms = clock_wall_ms();
    time_t seconds = (time_t)(now_ms / 1000);
    struct tm utc;
    size_t used = strftime(out, size, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    snprintf(out + used, size - used, ".%03dZ", (int)(now_ms % 1000));
}

static void emit(enum log_level level, const char *text)
{
    char *message = escape_text(text);
    char now[40];
    char priority[16] = "";
    format_now(now, sizeof now);
    if (writes_to_journal())
        snprintf(priority, sizeof priority, "<%d>", levels[level].priority);

    if (logger.format == LOG_FORMAT_JSON) {
        json_t *record = allocated(
            json_pack("{ss ss ss}", "time", now, "level", levels[level].name, "message", message));
        char *line = allocated(json_dumps(record, JSON_COMPACT));
        fprintf(stderr, "%s%s\n", priority, line);
        free(line);
        json_decref(record);
    } else if (*priority) {
        fprintf(stderr, "%s%s\n", priority, message);
    } else {
        fprintf(stderr, "%s %s: %s\n", now, levels[level].name, message);
    }
    free(message);
}

static void close_tally(struct tally *tally)
{
    if (tally->first_held) {
        char *text = xasprintf("left out %" PRIu64 " lines like this one: %s",
                               tally->lines - BURST_LINES, tally->first_held);
        emit(tally->level, text);
        free(text);
        free(tally->first_held);
    }
    *tally = (struct tally){0};
}

void log_tick(void)
{
    int64_t now_ms = clock_monotonic_ms();
    for (struct tally *tally = logger.tallies; tally < logger.tallies + TALLIES; tally++) {
        if (tally->format && now_ms - tally->since_ms >= PERIOD_MS)
            close_tally(tally);
    }
}

void log_flush(void)
{
    for (struct tally *tally = logger.tallies; tally < logger.tallies + TALLIES; tally++)
        close_tally(tally);
}

/* When all are in use, the quietest makes way. */
static struct tally *find_tally(enum log_level level, const char *format)
{
    struct tally *quietest = logger.tallies;
    for (struct tally *tally = logger.tallies; tally < logger.tallies + TALLIES; tally++) {
        if (tally->format == format && tally->level == level)
            return tally;
        if (tally->lines < quietest->lines)
            quietest = tally;
    }
    close_tally(quietest);
    *quietest = (struct tally){.format = format, .level = level, .since_ms = clock_monotonic_ms()};
    return quietest;
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level > logger.level)
        return;
    int saved_errno = errno;
    char text[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    log_tick();
    struct tally *tally = find_tally(level, format);
    if (++tally->lines <= BURST_LINES)
        emit(level, text);
    else if (!tally->first_held)
        tally->first_held = xstrdup(text);
    errno = saved_errno;
}
