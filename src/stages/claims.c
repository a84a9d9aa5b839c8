#include "stages/claims.h"

#include "runtime/timer.h"
#include "stages/dispatch.h"
#include "store/outcomes.h"

enum {
    ASIDE_MS = 100
};

struct claims {
    struct route *route;
    struct message_list *line;
    bool busy;
    struct message_list aside; /* held by a caller's open transaction, or with news in the outbox */
    struct timer *retry;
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
            message_list_append(&claims->aside, message);
            timer_within_ms(claims->retry, ASIDE_MS);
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
    return claims;
}

void claims_free(struct claims *claims)
{
    message_list_clear(&claims->aside);
    timer_free(claims->retry);
    free(claims);
}

void claims_make(struct claims *claims, const struct message *first)
{
    struct rows positions = {0};
    for (const struct message *message = first; message; message = message->next) {
        if (needs_claim(message)) {
            rows_begin(&positions);
            rows_position(&positions, message_position(message));
        }
    }
    if (positions.count == 0)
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
