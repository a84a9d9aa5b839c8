#include "stages/settle.h"

#include "core/place.h"
#include "runtime/clock.h"
#include "runtime/log.h"
#include "runtime/timer.h"
#include "stages/dispatch.h"
#include "stages/purges.h"
#include "store/outcomes.h"

enum {
    /* Deletes are gathered, to spare the server commits. */
    GATHER_MS = 20,
    PLENTY = 512,
    LOCKED_PAUSE_MS = 100
};

/* Delivered, unless it has a next time or a reason. */
struct verdict {
    struct message *message;
    int64_t next_ms;
    char *reason;
    bool with_group;
};

struct verdicts {
    struct verdict *items;
    size_t count;
    size_t capacity;
};

struct settle {
    struct route *route;
    struct timer *timer;
    struct verdicts gathered;
    struct verdicts writing;
    size_t moving_groups;
};

static void append(struct verdicts *verdicts, struct verdict verdict)
{
    if (verdicts->count == verdicts->capacity) {
        verdicts->capacity = verdicts->capacity ? 2 * verdicts->capacity : 16;
        verdicts->items = xreallocarray(verdicts->items, verdicts->capacity, sizeof verdict);
    }
    verdicts->items[verdicts->count++] = verdict;
}

static void clear(struct verdicts *verdicts)
{
    for (size_t i = 0; i < verdicts->count; i++) {
        free(verdicts->items[i].message);
        free(verdicts->items[i].reason);
    }
    free(verdicts->items);
}

static void carry_out(struct settle *settle, struct verdict verdict)
{
    struct route *route = settle->route;
    struct message *message = verdict.message;
    free(verdict.reason);
    window_release(&route->window, message);
    if (verdict.with_group) {
        settle->moving_groups--;
        dispatch_drop_followers(route->dispatch, message);
        if (verdict.next_ms)
            route_rewind(route, (struct position){verdict.next_ms, message->id});
    }
    if (verdict.with_group || !verdict.next_ms) {
        free(message);
        return;
    }
    message->fire_ms = verdict.next_ms;
    message->flags &= FLAG_ALONE;
    route_offer(route, message);
}

static void mark_locked(void *owner, struct position position)
{
    struct settle *settle = owner;
    timeline_find(&settle->route->window.taken, position)->flags |= FLAG_LOCKED;
}

static int64_t gather_ms(const struct settle *settle)
{
    const struct route *route = settle->route;
    bool pressing = settle->gathered.count >= PLENTY || settle->moving_groups || !route->running ||
                    route->window.taken.cost_bytes > route->window.budget_bytes / 4;
    return pressing ? 0 : GATHER_MS;
}

static void on_written(void *owner, const struct job *job)
{
    struct settle *settle = owner;
    bool only_locked = settle->gathered.count == 0;
    outcomes_each_busy(job, mark_locked, settle);
    for (size_t i = 0; i < settle->writing.count; i++) {
        struct verdict verdict = settle->writing.items[i];
        bool locked = verdict.message->flags & FLAG_LOCKED;
        verdict.message->flags &= ~(uint32_t)FLAG_LOCKED;
        if (locked)
            append(&settle->gathered, verdict);
        else
            carry_out(settle, verdict);
    }
    settle->writing.count = 0;
    if (settle->gathered.count)
        timer_within_ms(settle->timer, only_locked ? LOCKED_PAUSE_MS : gather_ms(settle));
    dispatch_wake(settle->route->dispatch);
}

static void write_gathered(void *owner)
{
    struct settle *settle = owner;
    struct route *route = settle->route;
    struct engine *engine = route->engine;
    if (settle->writing.count || !settle->gathered.count)
        return;
    struct verdicts emptied = settle->writing;
    settle->writing = settle->gathered;
    settle->gathered = emptied;

    struct outcomes outcomes = {0};
    for (size_t i = 0; i < settle->writing.count; i++) {
        const struct verdict *verdict = &settle->writing.items[i];
        const struct message *message = verdict->message;
        if (verdict->next_ms || verdict->reason)
            outcomes_undelivered(&outcomes, message,
                                 verdict->with_group ? message->last_id : message->id,
                                 verdict->next_ms, verdict->reason);
        else
            outcomes_delivered(&outcomes, message,
                               purges_reach(engine->purges, message->id, false));
    }
    struct job *job = job_new(on_written, settle);
    outcomes_submit(&outcomes, job, route->id, clock_wall_ms() + route->config->key_memory_ms);
    store_submit(engine->store, job);
}

static void add(struct settle *settle, struct verdict verdict)
{
    append(&settle->gathered, verdict);
    settle->moving_groups += verdict.with_group;
    int64_t wait_ms = gather_ms(settle);
    if (wait_ms == 0 || settle->gathered.count == 1)
        timer_within_ms(settle->timer, wait_ms);
}

/* The members of a merged group are refused together, and the first speaks for the rest. */
static bool follows_its_group(struct settle *settle, struct message *message)
{
    const struct verdicts *gathered = &settle->gathered;
    const struct verdict *last = gathered->count ? &gathered->items[gathered->count - 1] : NULL;
    if (!last || !last->with_group || last->message->last_id != message->last_id)
        return false;
    route_release(settle->route, message);
    return true;
}

static void fail(struct settle *settle, struct message *message, const char *reason,
                 bool with_group)
{
    route_report_failure(settle->route, message, reason);
    add(settle, (struct verdict){.message = message,
                                 .reason = xstrdup(reason),
                                 .with_group = with_group && message->id < message->last_id});
}

struct settle *settle_new(struct route *route)
{
    struct settle *settle = xmalloc(sizeof *settle);
    *settle = (struct settle){.route = route};
    settle->timer = timer_new(route->engine->base, write_gathered, settle);
    return settle;
}

void settle_free(struct settle *settle)
{
    clear(&settle->gathered);
    clear(&settle->writing);
    timer_free(settle->timer);
    free(settle);
}

void settle_delivered(struct settle *settle, struct message *message)
{
    message->attempts++;
    add(settle, (struct verdict){.message = message,
                                 .next_ms = message->recheck_ms
                                                ? clock_wall_ceiling_ms() + message->recheck_ms
                                                : 0});
}

void settle_refused(struct settle *settle, struct message *message, const char *reason)
{
    struct route *route = settle->route;
    if (follows_its_group(settle, message))
        return;
    if (++message->attempts >= route->config->attempts) {
        fail(settle, message, reason, true);
        return;
    }
    route->metrics->retried++;
    log_warning("route %s: a message with routing key \"%s\" will be tried again: %s", route->name,
                bytes_printable(message->routing_key).text, reason);
    add(settle,
        (struct verdict){.message = message,
                         .next_ms = clock_wall_ms() + place_retry_pause_ms(message->attempts),
                         .with_group = message->id < message->last_id});
}

void settle_unsendable(struct settle *settle, struct message *message, const char *reason)
{
    message->attempts++;
    fail(settle, message, reason, true);
}

void settle_withheld(struct settle *settle, struct message *message, const char *reason)
{
    fail(settle, message, reason, false);
}

size_t settle_count(const struct settle *settle)
{
    return settle->gathered.count + settle->writing.count;
}

bool settle_is_moving_group(const struct settle *settle)
{
    return settle->moving_groups > 0;
}
