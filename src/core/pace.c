#include "core/pace.h"

#include <math.h>

enum {
    /* Enough to make up for a timer that fires a little late. */
    BURST_US = 10000
};

int64_t pace_allowance(struct pace *pace, int64_t rate, int64_t now_us)
{
    if (rate == 0)
        return INT64_MAX;
    pace->next_us = fmax(pace->next_us, (double)(now_us - BURST_US));
    double ahead_us = (double)now_us - pace->next_us;
    return ahead_us < 0 ? 0 : 1 + (int64_t)(ahead_us * (double)rate / 1e6);
}

void pace_spend(struct pace *pace, int64_t rate, int64_t count)
{
    if (rate)
        pace->next_us += (double)count * 1e6 / (double)rate;
}

int64_t pace_wait_us(const struct pace *pace, int64_t now_us)
{
    return (int64_t)ceil(pace->next_us) - now_us;
}
