/* Spreads sends evenly at a rate. Times are monotonic. */
#ifndef DELAYD_CORE_PACE_H
#define DELAYD_CORE_PACE_H

#include <stdint.h>

/* All zeros allows a send at once. */
struct pace {
    double next_us;
};

/* How many may be sent now; a rate of 0 is unlimited. An idle time earns only a short burst. */
int64_t pace_allowance(struct pace *pace, int64_t rate, int64_t now_us);

/* Spending more than the allowance lengthens the next wait. */
void pace_spend(struct pace *pace, int64_t rate, int64_t count);
int64_t pace_wait_us(const struct pace *pace, int64_t now_us);

#endif
