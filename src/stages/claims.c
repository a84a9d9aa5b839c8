#include "stages/claims.h"

#include "runtime/clock.h"
#include "runtime/timer.h"
#include "stages/dispatch.h"
#include "store/outcomes.h"

enum {
    ASIDE_MS = 100,
    MOST_ASIDE = 256,
    /* Going through dropped rows again holds up the route, so the pause grows with their number. */
    DROPPED_PAUSE_US = 500000,
    PAUSE_US_PER_DROPPED = 200
};

struct claims {
    struct route *route;
    struct message_list *line;
    bool busy;
    struct message_list aside; /* held by a caller's open transaction, or with news in the outbox */
    struct timer *retry;
    /* Those that there was no room to keep are read again from the first. */
    struct position first_dropped;
    int64_t reread_us; /* 0 if none was dropped */
    struct timer *reread;
};

static bool needs_claim(const struct message *message)
{
    return message->key.data && !(message->flags & FLAG_CLAIMED);
}

static void retry_aside(void *owner)
{
    struct claims *claims = owner;
    for (struct message *message; (message = message_list_take(&claims->aside));) {
        message->flags &= ~(uint32_t)FLAG_LOCKED;
        window_release(&claims->route->window, message);
        route_offer(claims->route, message);
    }
}

static void reread_dropped(void *owner)
{
    struct claims *claims = owner;
    int64_t wait_us = claims->reread_us - clock_monotonic_us();
    if (wait_us > 0) {
        timer_within_us(claims->reread, wait_us);
        return;
    }
    claims->reread_us = 0;
    route_rewind(claims->route, claims->first_dropped);
}

static void set_aside(struct claims *claims, struct message *message)
{
    struct route *route = claims->route;
    if (claims->aside.count < MOST_ASIDE &&
        claims->aside.cost_bytes + message_cost(message) <= route->window.budget_bytes / 8) {
        message_list_append(&claims->aside, message);
        timer_within_ms(claims->retry, ASIDE_MS);
        return;
    }
    if (!claims->reread_us || position_before(message_position(message), claims->first_dropped))
        claims->first_dropped = message_position(message);
    if (!claims->reread_us) {
        claims->reread_us = clock_monotonic_us() + DROPPED_PAUSE_US;
        timer_within_us(claims->reread, DROPPED_PAUSE_US);
    }
    claims->reread_us += PAUSE_US_PER_DROPPED + (int64_t)(message->body.size / 64);
    route_release(route, message);
}

static void on_answer(void *owner, const struct job *job)
{
    struct claims *claims = owner;
    struct route *route = claims->route;
    struct position position;
    bool gone;
    struct answer answer = outcomes_claim_answer(job);
    while (outcomes_next_unclaimed(&answer, &position, &gone))
        timeline_find(&route->window.taken, position)->flags |= gone ? FLAG_GONE : FLAG_LOCKED;

    struct message_list kept = {0};
    for (struct message *message; (message = message_list_take(claims->line));) {
        if (message->flags & FLAG_GONE) {
            route_release(route, message);
        } else if (message->flags & FLAG_LOCKED) {
            set_aside(claims, message);
        } else {
            message->flags |= FLAG_CLAIMED;
            message_list_append(&kept, message);
        }
    }
    *claims->line = kept;
    claims->busy = false;
    dispatch_wake(route->dispatch);
}

struct claims *claims_new(struct route *route, struct message_list *line)
{
    struct claims *claims = xmalloc(sizeof *claims);
    *claims = (struct claims){.route = route, .line = line};
    claims->retry = timer_new(route->engine->base, retry_aside, claims);
    claims->reread = timer_new(route->engine->base, reread_dropped, claims);
    return claims;
}

void claims_free(struct claims *claims)
{
    message_list_clear(&claims->aside);
    timer_free(claims->retry);
    timer_free(claims->reread);
    free(claims);
}

void claims_make(struct claims *claims, const struct message *first)
{
    struct runs positions = {0};
    for (const struct message *message = first; message; message = message->next)
        if (needs_claim(message))
            runs_add(&positions, message_position(message));
    if (positions.length == 0)
        return;
    struct job *job = job_new(on_answer, claims);
    outcomes_claim(job, claims->route->id, &positions);
    store_submit(claims->route->engine->store, job);
    claims->busy = true;
}

bool claims_are_busy(const struct claims *claims)
{
    return claims->busy;
}
