/* A due message moves from the window into the line, and leaves from its head.
 *
 * A keyed message enters the line only when its intake has been read up to its due time, and leaves
 * only once its claim has committed. A group's member leaves only when the one before is confirmed.
 * Both hold up what is behind them, which keeps the route in order.
 */
#include "stages/dispatch.h"

#include <inttypes.h>
#include <sys/param.h>

#include "core/pace.h"
#include "core/units.h"
#include "runtime/clock.h"
#include "runtime/timer.h"
#include "stages/claims.h"
#include "stages/delivery.h"
#include "stages/feed.h"
#include "stages/marks.h"
#include "stages/purges.h"
#include "stages/settle.h"
#include "stages/sprint.h"

enum {
    LINE_MESSAGES = 1024,
    /* The most that one route sends before the others get their turn. */
    TURN_MESSAGES = 256,
    /* Sent and not yet deleted: what a failure can make it repeat. It must cover the 50 ms that a
     * busy broker takes to confirm. */
    REPEATABLE_MESSAGES = 2048
};

struct dispatch {
    struct route *route;
    struct timer *timer;
    struct message_list line;
    struct claims *claims;
    struct pace pace;
    enum wait wait; /* what stopped the last turn */
};

/* Why a message is not to be sent at all, or NULL. */
static const char *objection(const struct route *route, const struct message *message,
                             int64_t now_ms, struct error *error)
{
    const struct route_config *config = route->config;
    bool retried = message->attempts && !message->recheck_ms;
    int64_t late_ms = now_ms - (retried ? message->due_ms : message->fire_ms);
    if (purges_match(route->engine->purges, route, message))
        return PURGED_REASON;
    if (message->recheck_ms && message->attempts >= config->attempts)
        error_format(error, "unconfirmed: no done came after %d deliveries", message->attempts);
    else if (config->max_lateness_ms && late_ms > config->max_lateness_ms)
        error_format(error, "%" PRId64 " ms late, more than max_lateness, which is %s", late_ms,
                     duration_format(config->max_lateness_ms).text);
    else
        return NULL;
    return error->text;
}

static size_t line_limit(const struct route *route)
{
    return MAX(LINE_MESSAGES, 2 * (size_t)route->config->merge);
}

static bool is_cleared(const struct message *message)
{
    return !message->key.data || message->flags & FLAG_CLAIMED;
}

/* The next waiting message, if it is due. */
static struct message *next_due(const struct route *route, int64_t now_ms)
{
    struct message *message = timeline_first(&route->window.waiting);
    return message && message->fire_ms <= now_ms ? message : NULL;
}

static void take_due(struct dispatch *dispatch, int64_t now_ms)
{
    struct route *route = dispatch->route;
    struct message_list *line = &dispatch->line;
    int64_t allowance = pace_allowance(&dispatch->pace, route->config->rate, clock_monotonic_us());
    for (struct message *message; (message = next_due(route, now_ms));) {
        bool completes_group =
            message->last_id && line->last && line->last->last_id == message->last_id;
        if (!window_may_take(&route->window, message) ||
            (!completes_group && line->count >= MIN((size_t)allowance, line_limit(route))))
            return;
        if (feed_may_hold(route->engine->feed, message)) {
            dispatch->wait = WAIT_STORE;
            return;
        }
        if (message->key.data && message->fire_ms > route->read_through_ms) {
            marks_want(route->marks, message->fire_ms);
            dispatch->wait = WAIT_INTAKE_BEHIND;
            return;
        }
        window_take(&route->window, message);
        message_list_append(line, message);
    }
}

static bool merges_with(const struct message *message, const struct message *head)
{
    return message->last_id == head->last_id &&
           bytes_equal(message->routing_key, head->routing_key);
}

/* Whether a batch that starts at the head of the line will be larger if it waits a moment. */
static bool batch_is_growing(const struct dispatch *dispatch, int64_t now_ms)
{
    const struct route *route = dispatch->route;
    const struct message_list *line = &dispatch->line;
    const struct message *head = line->first;
    if (claims_are_busy(dispatch->claims))
        return true;
    bool unfinished = head->last_id
                          ? line->last->last_id == head->last_id && line->last->id < head->last_id
                          : line->count < (size_t)route->config->merge && !route->config->rate;
    if (!unfinished)
        return false;
    const struct message *next = next_due(route, now_ms);
    if (!next)
        return sprint_is_reading(route->sprint) && route->window.cursor.fire_ms <= now_ms;
    if (head->last_id ? next->last_id != head->last_id
                      : next->key.data && next->fire_ms > route->read_through_ms)
        return false;
    return window_may_take(&route->window, next) || route->window.taken.count > line->count;
}

/* Moves the head of the line into `run`, with whatever is to be merged with it. */
static void gather(struct dispatch *dispatch, struct message_list *run, int64_t now_ms)
{
    struct route *route = dispatch->route;
    const struct message *head = dispatch->line.first;
    size_t most = (size_t)route->config->merge;
    if (!most || head->flags & FLAG_ALONE)
        most = 1;
    else if (head->last_id)
        most = SIZE_MAX;
    struct message *before = NULL;
    struct error error;
    for (struct message *message = dispatch->line.first; message && run->count < most;
         message = before ? before->next : dispatch->line.first) {
        if (run->first && !merges_with(message, run->first)) {
            if (run->first->last_id)
                return;
            before = message;
            continue;
        }
        message_list_take_after(&dispatch->line, before);
        const char *reason = objection(route, message, now_ms, &error);
        if (!reason) {
            message_list_append(run, message);
            continue;
        }
        settle_withheld(route->settle, message, reason);
        if (!run->first)
            return;
    }
}

static enum wait head_must_wait(struct dispatch *dispatch, int64_t now_ms)
{
    struct route *route = dispatch->route;
    const struct message *head = dispatch->line.first;
    size_t unconfirmed = delivery_unconfirmed(route->delivery);
    size_t undeleted = settle_count(route->settle);
    size_t repeatable = MAX(REPEATABLE_MESSAGES, 4 * (size_t)route->config->merge);
    if (!is_cleared(head) || settle_is_moving_group(route->settle))
        return WAIT_STORE;
    if (!delivery_takes(route->delivery, head))
        return WAIT_CONFIRMS;
    if (unconfirmed + undeleted >= repeatable)
        return unconfirmed > undeleted ? WAIT_CONFIRMS : WAIT_STORE;
    if (pace_allowance(&dispatch->pace, route->config->rate, clock_monotonic_us()) == 0)
        return WAIT_RATE;
    if (route->config->merge && !(head->flags & FLAG_ALONE) && batch_is_growing(dispatch, now_ms))
        return WAIT_STORE;
    return WAIT_NONE;
}

/* Returns whether anything left the line. */
static bool send_line(struct dispatch *dispatch, int64_t now_ms)
{
    struct route *route = dispatch->route;
    size_t before = dispatch->line.count;
    while (dispatch->line.first && before - dispatch->line.count < TURN_MESSAGES) {
        /* The clock may have stepped back since it was taken. */
        if (dispatch->line.first->fire_ms > now_ms ||
            (route->config->merge && dispatch->line.last->fire_ms > now_ms))
            break;
        enum wait wait = head_must_wait(dispatch, now_ms);
        if (wait != WAIT_NONE) {
            dispatch->wait = wait;
            break;
        }
        struct message_list run = {0};
        gather(dispatch, &run, now_ms);
        size_t gathered = run.count;
        if (run.first)
            delivery_send(route->delivery, &run);
        pace_spend(&dispatch->pace, route->config->rate, (int64_t)(gathered - run.count));
        dispatch_put_back(dispatch, &run);
    }
    return dispatch->line.count < before;
}

static enum wait route_must_wait(const struct route *route)
{
    if (route->paused)
        return WAIT_PAUSED;
    enum wait wait = delivery_wait(route->delivery);
    if (wait != WAIT_NONE)
        return wait;
    return store_is_fresh(route->engine->store) ? WAIT_NONE : WAIT_STORE;
}

static void plan_next_turn(struct dispatch *dispatch)
{
    struct route *route = dispatch->route;
    const struct message *next = timeline_first(&route->window.waiting);
    int64_t pace_us = route->config->rate ? pace_wait_us(&dispatch->pace, clock_monotonic_us()) : 0;
    int64_t due_us = next ? next->fire_ms * 1000 - clock_wall_us() : 0;
    if (pace_us > 0 && (dispatch->line.first || (next && due_us <= 0))) {
        dispatch->wait = WAIT_RATE;
        timer_within_us(dispatch->timer, pace_us);
    } else if (next && !dispatch->line.first && dispatch->wait == WAIT_NONE &&
               window_may_take(&route->window, next)) {
        timer_within_us(dispatch->timer, due_us);
    }
}

/* Taking in large steps keeps claims few. */
static bool wants_more(const struct dispatch *dispatch, int64_t now_ms)
{
    if (claims_are_busy(dispatch->claims))
        return false;
    if (dispatch->route->config->merge)
        return !dispatch->line.first || batch_is_growing(dispatch, now_ms);
    return dispatch->line.count <= LINE_MESSAGES / 2;
}

static void turn(void *owner)
{
    struct dispatch *dispatch = owner;
    struct route *route = dispatch->route;
    if (!route->running)
        return;
    int64_t now_ms = clock_wall_ms();
    dispatch->wait = route_must_wait(route);
    if (dispatch->wait == WAIT_NONE) {
        if (wants_more(dispatch, now_ms)) {
            const struct message *last = dispatch->line.last;
            take_due(dispatch, now_ms);
            claims_make(dispatch->claims, last ? last->next : dispatch->line.first);
        }
        if (send_line(dispatch, now_ms))
            dispatch_wake(dispatch);
        else
            plan_next_turn(dispatch);
    }
    sprint_refill(route->sprint, now_ms);
}

struct dispatch *dispatch_new(struct route *route)
{
    struct dispatch *dispatch = xcalloc(1, sizeof *dispatch);
    dispatch->route = route;
    dispatch->timer = timer_new(route->engine->base, turn, dispatch);
    dispatch->claims = claims_new(route, &dispatch->line);
    return dispatch;
}

void dispatch_free(struct dispatch *dispatch)
{
    claims_free(dispatch->claims);
    message_list_clear(&dispatch->line);
    timer_free(dispatch->timer);
    free(dispatch);
}

void dispatch_wake(struct dispatch *dispatch)
{
    timer_within_ms(dispatch->timer, 0);
}

void dispatch_on_room(struct dispatch *dispatch)
{
    if (dispatch->wait == WAIT_CONFIRMS || dispatch->wait == WAIT_BROKER_BLOCKED)
        dispatch_wake(dispatch);
}

void dispatch_tick(struct dispatch *dispatch)
{
    struct route *route = dispatch->route;
    if (!route->running)
        return;
    turn(dispatch);
    int64_t now_ms = clock_wall_ms();
    const struct message *oldest =
        dispatch->line.first ? dispatch->line.first : next_due(route, now_ms);
    enum wait standing = route_must_wait(route);
    route->metrics->oldest_overdue_ms = oldest ? MAX(now_ms - oldest->fire_ms, 0) : 0;
    route->metrics->wait = standing != WAIT_NONE || !oldest ? standing
                           : dispatch->wait != WAIT_NONE    ? dispatch->wait
                           : route->config->rate            ? WAIT_RATE
                                                            : WAIT_CONFIRMS;
}

void dispatch_put_back(struct dispatch *dispatch, struct message_list *messages)
{
    if (!messages->first)
        return;
    while (dispatch->line.first)
        message_list_append(messages, message_list_take(&dispatch->line));
    dispatch->line = *messages;
    *messages = (struct message_list){0};
    dispatch_wake(dispatch);
}

void dispatch_drop_followers(struct dispatch *dispatch, const struct message *member)
{
    struct route *route = dispatch->route;
    struct message_list kept = {0};
    for (struct message *message; (message = message_list_take(&dispatch->line));)
        if (message->last_id == member->last_id)
            route_release(route, message);
        else
            message_list_append(&kept, message);
    dispatch->line = kept;
    for (int64_t id = member->id + 1; id <= member->last_id; id++)
        window_forget(&route->window, (struct position){member->fire_ms, id});
}
