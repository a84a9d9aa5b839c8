#include "runtime/timer.h"

#include <sys/param.h>

#include "core/alloc.h"
#include "runtime/clock.h"

#define NEVER INT64_MAX

struct timer {
    struct event *event;
    int64_t deadline_us;
    void (*fire)(void *owner);
    void *owner;
};

static void on_event(evutil_socket_t descriptor, short what, void *context)
{
    (void)descriptor;
    (void)what;
    struct timer *timer = context;
    timer->deadline_us = NEVER;
    timer->fire(timer->owner);
}

struct timer *timer_new(struct event_base *base, void (*fire)(void *owner), void *owner)
{
    struct timer *timer = xmalloc(sizeof *timer);
    *timer = (struct timer){allocated(evtimer_new(base, on_event, timer)), NEVER, fire, owner};
    return timer;
}

void timer_free(struct timer *timer)
{
    event_free(timer->event);
    free(timer);
}

void timer_stop(struct timer *timer)
{
    evtimer_del(timer->event);
    timer->deadline_us = NEVER;
}

void timer_within_us(struct timer *timer, int64_t delay_us)
{
    if (timer->deadline_us == 0)
        return;
    delay_us = MAX(delay_us, 0);
    int64_t deadline_us = delay_us ? clock_monotonic_us() + delay_us : 0;
    if (deadline_us >= timer->deadline_us)
        return;
    timer->deadline_us = deadline_us;
    evtimer_add(timer->event, &((struct timeval){delay_us / 1000000, delay_us % 1000000}));
}

void timer_within_ms(struct timer *timer, int64_t delay_ms)
{
    timer_within_us(timer, delay_ms * 1000);
}

int64_t backoff_next_ms(int64_t *last_ms, int64_t first_ms, int64_t longest_ms)
{
    *last_ms = *last_ms ? MIN(2 * *last_ms, longest_ms) : first_ms;
    return *last_ms;
}
