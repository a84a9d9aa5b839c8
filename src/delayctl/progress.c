#include "delayctl/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "delayctl/display.h"
#include "runtime/clock.h"

#define FULL_BAR "##############################"
#define WIPE_LINE "\r\033[K"

enum {
    REDRAW_MS = 100,
    BAR_WIDTH = sizeof FULL_BAR - 1
};

struct progress progress_begin(const char *label, int64_t total)
{
    return (struct progress){.label = label,
                             .total = total,
                             .next_ms = clock_monotonic_ms() + REDRAW_MS,
                             .visible = isatty(STDERR_FILENO)};
}

void progress_add(struct progress *progress, int64_t count)
{
    progress->done += count;
    if (!progress->visible || clock_monotonic_ms() < progress->next_ms)
        return;
    progress->next_ms = clock_monotonic_ms() + REDRAW_MS;
    progress->drawn = true;
    if (progress->total == 0) {
        fprintf(stderr, WIPE_LINE "%s %s", progress->label, display_count(progress->done).text);
        return;
    }
    int percent =
        progress->done < progress->total ? (int)(progress->done * 100 / progress->total) : 100;
    fprintf(stderr, WIPE_LINE "%s [%-*.*s] %d%%", progress->label, BAR_WIDTH,
            percent * BAR_WIDTH / 100, FULL_BAR, percent);
}

void progress_clear(struct progress *progress)
{
    if (progress->drawn)
        fputs(WIPE_LINE, stderr);
    progress->drawn = false;
}
