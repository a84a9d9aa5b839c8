/* What the parts of doctor share. */
#ifndef DELAYD_DELAYCTL_DOCTOR_H
#define DELAYD_DELAYCTL_DOCTOR_H

#include "delayctl/command.h"

enum verdict {
    VERDICT_OK,
    VERDICT_NOTE,
    VERDICT_WARNING,
    VERDICT_PROBLEM,
    VERDICT_COUNT
};

struct doctor {
    struct command *command;
    const char *check; /* what the next findings are about */
    const char *route; /* likewise, or NULL */
    struct admin_daemon daemon;
    json_t *findings;
    int64_t counts[VERDICT_COUNT];
};

/* Prints a finding, or keeps it for --json. Only what is OK has no remedy. */
PRINTF_LIKE(4, 5)
void doctor_report(struct doctor *doctor, enum verdict verdict, const char *remedy,
                   const char *format, ...);

/* Judges another machine's clock, which was read between two readings of this one's. */
void doctor_compare_clock(struct doctor *doctor, const char *whose, int64_t before_ms,
                          int64_t theirs_ms, int64_t after_ms);

/* The first of these fills in `daemon`. */
void doctor_check_store(struct doctor *doctor);
void doctor_check_broker(struct doctor *doctor);
void doctor_check_bindings(struct doctor *doctor);

#endif
