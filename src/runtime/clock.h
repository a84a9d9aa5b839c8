/* Wall time is for due times only; everything else uses the monotonic clock. */
#ifndef DELAYD_RUNTIME_CLOCK_H
#define DELAYD_RUNTIME_CLOCK_H

#include <stdint.h>

int64_t clock_wall_us(void);

/* Rounded down: for asking whether a time has come. */
int64_t clock_wall_ms(void);

/* Rounded up: for starting a delay, which must not come out short. */
int64_t clock_wall_ceiling_ms(void);

int64_t clock_monotonic_us(void);
int64_t clock_monotonic_ms(void);

#endif
