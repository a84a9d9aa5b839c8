/* A progress bar on standard error, where that is a terminal and the work is not soon over. */
#ifndef DELAYD_DELAYCTL_PROGRESS_H
#define DELAYD_DELAYCTL_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *label;
    int64_t total; /* 0 if it is not known */
    int64_t done;
    int64_t next_ms;
    bool visible;
    bool drawn;
};

struct progress progress_begin(const char *label, int64_t total);
void progress_add(struct progress *progress, int64_t count);

/* Wipes the bar, so that something else can be printed. */
void progress_clear(struct progress *progress);

#endif
