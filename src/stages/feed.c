/* A row is recorded as fed before it is sent. A crash in between leaves it without a receipt, and
 * the backstop delivers it; the other order would deliver it twice. */
#include "stages/feed.h"

#include <sys/param.h>

#include "core/place.h"
#include "core/units.h"
#include "runtime/clock.h"
#include "runtime/timer.h"
#include "stages/backstop.h"
#include "stages/nodes.h"
#include "stages/purges.h"

enum {
    /* Anything sooner is more punctual from the sprint. */
    LEAD_MS = 500,
    /* A delay counts from when the plugin takes it, so a long hand-off would end late. */
    HAND_OFF_MESSAGES = 250,
    SCAN_ROWS = 1000,
    MOST_CANDIDATES = 8192,
    REFUSED_PAUSE_MS = 1000
};

#define HAND_OFF_BYTES MEGABYTE

/* The plugin fires longer delays at once. The margin leaves room for the receipt's. */
#define LONGEST_DELAY_MS ((int64_t)UINT32_MAX - 3 * SECOND_MS)

struct feed {
    struct engine *engine;
    struct timer *timer;
    struct candidate candidates[MOST_CANDIDATES]; /* a ring */
    size_t first;
    size_t count;

    bool scanning;
    bool scan_again;
    struct position scanned;
    bool reading;

    struct node *moving_to;
    int64_t moving_from_ms; /* the soonest row that is being moved */
    int64_t resting_until_ms;
};

static bool is_feeding(const struct route *route)
{
    return route->running && route->config->plugin && !route->paused;
}

static bool fits(const struct candidate *candidate, int64_t now_ms)
{
    int64_t delay_ms = candidate->position.fire_ms - now_ms;
    return delay_ms > LEAD_MS && delay_ms <= LONGEST_DELAY_MS &&
           candidate->size_bytes <= LARGE_MESSAGE_BYTES;
}

static void add_candidate(struct feed *feed, struct candidate candidate)
{
    if (!fits(&candidate, clock_wall_ms()))
        return;
    if (feed->count == MOST_CANDIDATES)
        feed->scan_again = true;
    else
        feed->candidates[(feed->first + feed->count++) % MOST_CANDIDATES] = candidate;
    feed_wake(feed);
}

static void on_scanned(void *owner, const struct job *job)
{
    struct feed *feed = owner;
    struct candidate candidate;
    bool plain;
    int rows = 0;
    for (struct answer answer = fed_scan_answer(job); fed_next_scanned(&answer, &candidate, &plain);
         rows++) {
        feed->scanned = candidate.position;
        if (plain)
            add_candidate(feed, candidate);
    }
    feed->reading = false;
    feed->scanning &= rows == SCAN_ROWS;
    feed_wake(feed);
}

static void read_scan(struct feed *feed)
{
    struct engine *engine = feed->engine;
    int64_t now_ms = clock_wall_ms();
    if (!feed->scanning)
        feed->scanned = (struct position){now_ms + LEAD_MS, 0};
    feed->scan_again &= feed->scanning;
    struct rows routes = {0};
    for (size_t i = 0; i < engine->route_count; i++) {
        if (is_feeding(engine->routes[i])) {
            rows_begin(&routes);
            rows_number(&routes, engine->routes[i]->id);
        }
    }
    feed->scanning = feed->reading = routes.count > 0;
    if (!feed->reading)
        return;
    struct job *job = job_new(on_scanned, feed);
    fed_scan(job, &routes, feed->scanned, now_ms + LONGEST_DELAY_MS, SCAN_ROWS);
    store_submit(engine->store, job);
}

static void send_moved(struct feed *feed, struct route *route, struct message_list *messages,
                       struct receipt receipt)
{
    if (!messages->first)
        return;
    backstop_expect(feed->engine->backstop, node_label(feed->moving_to), receipt,
                    (int64_t)messages->count);
    outlet_send(node_outlet(feed->moving_to, route), messages, receipt);
    message_list_clear(messages);
}

static void on_moved(void *owner, const struct job *job)
{
    struct feed *feed = owner;
    struct message_list messages = {0};
    struct route *route = NULL;
    struct receipt current = {0};
    int route_id;
    struct receipt receipt;
    struct message view;
    for (struct answer answer = fed_move_answer(job);
         fed_next_moved(&answer, &route_id, &receipt, &view);) {
        if (receipt.fire_ms != current.fire_ms || receipt.id != current.id)
            send_moved(feed, route, &messages, current);
        current = receipt;
        route = engine_route(feed->engine, route_id);
        window_forget(&route->window, message_position(&view));
        message_list_append(&messages, message_copy(&view));
    }
    send_moved(feed, route, &messages, current);
    node_finish(feed->moving_to);
    feed->moving_to = NULL;
    if (job->refused)
        feed->resting_until_ms = clock_monotonic_ms() + REFUSED_PAUSE_MS;
    feed_wake(feed);
}

/* NULL if the candidate must stay in the store. */
static struct outlet *outlet_for(const struct feed *feed, const struct node *node,
                                 const struct candidate *candidate, int64_t now_ms)
{
    const struct route *route = engine_route(feed->engine, candidate->route);
    if (!fits(candidate, now_ms) || !is_feeding(route) ||
        purges_reach(feed->engine->purges, candidate->position.id, true) ||
        timeline_find(&route->window.taken, candidate->position))
        return NULL;
    struct outlet *outlet = node_outlet(node, route);
    return outlet_is_ready(outlet) ? outlet : NULL;
}

static void hand_off(struct feed *feed, struct node *node)
{
    struct engine *engine = feed->engine;
    int64_t now_ms = clock_wall_ms();
    size_t most = (size_t)MIN(node_room(node), HAND_OFF_MESSAGES);
    size_t size_bytes = 0;
    struct rows moves = {0};
    feed->moving_from_ms = INT64_MAX;
    for (; feed->count && moves.count < most && size_bytes < HAND_OFF_BYTES; feed->count--) {
        const struct candidate *candidate = &feed->candidates[feed->first];
        feed->first = (feed->first + 1) % MOST_CANDIDATES;
        struct outlet *outlet = outlet_for(feed, node, candidate, now_ms);
        if (!outlet)
            continue;
        fed_add_move(&moves, candidate, outlet_receipt_for(outlet, candidate->position.fire_ms));
        size_bytes += (size_t)candidate->size_bytes;
        feed->moving_from_ms = MIN(feed->moving_from_ms, candidate->position.fire_ms);
    }
    if (moves.count == 0)
        return;
    /* Only once, because the sprint waits for it. */
    struct job *job = job_new(on_moved, feed);
    job->once = true;
    job->weight_bytes = size_bytes;
    fed_move(job, &moves, node_label(node));
    feed->moving_to = node;
    store_submit(engine->store, job);
}

static void step(void *owner)
{
    struct feed *feed = owner;
    struct engine *engine = feed->engine;
    if (feed->moving_to || engine->stopping || !backstop_knows_load(engine->backstop) ||
        clock_monotonic_ms() < feed->resting_until_ms)
        return;
    struct node *node = nodes_choose(engine->nodes);
    if (!node || node_room(node) <= 0) {
        /* The overflow waits for the next scan. A node that turns healthy starts one. */
        feed->count = 0;
        feed->scanning = feed->scan_again = false;
        return;
    }
    if (!node_is_busy(node))
        hand_off(feed, node);
    if ((feed->scanning || feed->scan_again) && !feed->reading && feed->count < SCAN_ROWS)
        read_scan(feed);
}

struct feed *feed_new(struct engine *engine)
{
    struct feed *feed = xcalloc(1, sizeof *feed);
    feed->engine = engine;
    feed->timer = timer_new(engine->base, step, feed);
    return feed;
}

void feed_free(struct feed *feed)
{
    timer_free(feed->timer);
    free(feed);
}

void feed_wake(struct feed *feed)
{
    if (feed->count || feed->scanning || feed->scan_again)
        timer_within_ms(feed->timer, 0);
}

void feed_scan(struct feed *feed)
{
    feed->scan_again = true;
    feed_wake(feed);
}

void feed_notice(struct feed *feed, const struct route *route, const struct message *message)
{
    add_candidate(feed,
                  (struct candidate){route->id, message_position(message),
                                     (int64_t)(message->properties.size + message->body.size)});
}

bool feed_may_hold(const struct feed *feed, const struct message *message)
{
    return feed->moving_to && message->fire_ms >= feed->moving_from_ms;
}

bool feed_is_quiet(const struct feed *feed)
{
    return !feed->moving_to;
}
