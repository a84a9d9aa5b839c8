/* One-shot timers on the monotonic clock. Even a zero delay lets the loop poll first. */
#ifndef DELAYD_RUNTIME_TIMER_H
#define DELAYD_RUNTIME_TIMER_H

#include <event2/event.h>
#include <stdint.h>

struct timer;

struct timer *timer_new(struct event_base *base, void (*fire)(void *owner), void *owner);
void timer_free(struct timer *timer);
void timer_stop(struct timer *timer);

/* Fires after the delay, or sooner if it is already set to. */
void timer_within_us(struct timer *timer, int64_t delay_us);
void timer_within_ms(struct timer *timer, int64_t delay_ms);

/* Pauses that double from `first_ms` to `longest_ms`. Zeroing `last_ms` starts them again. */
int64_t backoff_next_ms(int64_t *last_ms, int64_t first_ms, int64_t longest_ms);

#endif
