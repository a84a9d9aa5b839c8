#include "stages/marks.h"

#include <sys/param.h>

#include "core/mark_book.h"
#include "core/properties.h"
#include "runtime/clock.h"
#include "runtime/timer.h"
#include "stages/publishers.h"
#include "stages/topology.h"

/* BEHIND_MS and BUSY_GAP_MS, with a tick's slack, keep a backlog from adding more than 250 ms. */
enum {
    BEHIND_MS = 60,
    BUSY_GAP_MS = 90,
    BEHIND_GAP_MS = 40,
    WANTED_GAP_MS = 2,
    SLOW_GAP_MS = 1000
};

struct marks {
    struct route *route;
    struct channel *channel;
    struct timer *timer;
    struct mark_book book;
    int64_t series; /* tells this opening of the channel from any other */
    int64_t sent_ms;
    int64_t sent_wall_ms;
};

static bool can_send(const struct marks *marks)
{
    return channel_is_ready(marks->channel) &&
           link_has_room(publishers_own(marks->route->engine->publishers));
}

static void publish(struct marks *marks, struct bytes queue, struct bytes body)
{
    marks->sent_ms = clock_monotonic_ms();
    mark_book_sent(&marks->book, marks->sent_ms);
    topology_send(marks->channel, marks->route->engine->config->name, queue, (struct bytes){0},
                  body, false);
}

static void send_mark(void *owner)
{
    struct marks *marks = owner;
    if (!can_send(marks))
        return;
    struct buffer body = {0};
    marks->sent_wall_ms = clock_wall_ms();
    buffer_add_number(&body, (uint64_t)marks->series, 8);
    buffer_add_number(&body, marks->book.sent + 1, 8);
    buffer_add_number(&body, (uint64_t)marks->sent_wall_ms, 8);
    struct name queue = name_intake_queue(marks->route->engine->config->name, marks->route->name);
    publish(marks, bytes_of(queue.text), buffer_bytes(&body));
    buffer_free(&body);
}

static void forget(struct marks *marks)
{
    mark_book_clear(&marks->book);
    marks->series = engine_new_id(marks->route->engine);
    marks->sent_wall_ms = 0;
}

static void on_open(void *owner, struct channel *channel)
{
    struct marks *marks = owner;
    topology_declare_inlet(channel, marks->route->engine->config->name);
}

static void on_close(void *owner, const struct closure *closure)
{
    struct marks *marks = owner;
    forget(marks);
    engine_log_closure("marks of route", marks->route->name, closure);
}

static void on_confirm(void *owner, uint64_t first, uint64_t last, bool taken)
{
    struct marks *marks = owner;
    if (taken)
        mark_book_confirm(&marks->book, first, last, clock_wall_ceiling_ms());
}

static const struct channel_handlers handlers = {
    .on_open = on_open, .on_close = on_close, .on_confirm = on_confirm};

struct marks *marks_new(struct route *route)
{
    struct marks *marks = xcalloc(1, sizeof *marks);
    marks->route = route;
    marks->timer = timer_new(route->engine->base, send_mark, marks);
    return marks;
}

void marks_free(struct marks *marks)
{
    channel_free(marks->channel);
    timer_free(marks->timer);
    mark_book_clear(&marks->book);
    free(marks);
}

/* With many routes, or after a long hold-up, marks must not become the load themselves. */
static int64_t gap_ms(const struct marks *marks, int64_t now_ms)
{
    if (mark_book_unread(&marks->book) == MARK_BOOK_ENTRIES)
        return SLOW_GAP_MS;
    int64_t wanted_ms = marks_show_backlog(marks, now_ms) ? BEHIND_GAP_MS : BUSY_GAP_MS;
    return MAX(wanted_ms, (int64_t)marks->route->engine->config->route_count);
}

void marks_tick(struct marks *marks, bool busy)
{
    struct route *route = marks->route;
    if (route->running != (marks->channel != NULL) || channel_is_spoilt(marks->channel)) {
        channel_free(marks->channel);
        marks->channel = route->running ? channel_new(publishers_own(route->engine->publishers),
                                                      &handlers, marks)
                                        : NULL;
        forget(marks);
    }
    int64_t now_ms = clock_monotonic_ms();
    if ((busy || mark_book_unread(&marks->book)) &&
        now_ms - marks->sent_ms >= gap_ms(marks, now_ms))
        send_mark(marks);
    route->metrics->intake_behind_ms = mark_book_behind_ms(&marks->book, now_ms);
}

void marks_want(struct marks *marks, int64_t through_ms)
{
    int64_t now_ms = clock_monotonic_ms();
    /* Behind a backlog, marks_tick() sends them often enough. */
    if (marks_show_backlog(marks, now_ms))
        return;
    /* One that would do has been sent, but may have been lost since, or the clock stepped back. */
    bool sent = marks->sent_wall_ms >= through_ms && now_ms - marks->sent_ms < SLOW_GAP_MS;
    if (!sent)
        timer_within_ms(marks->timer, marks->sent_ms + WANTED_GAP_MS - now_ms);
}

bool marks_are_unread(const struct marks *marks)
{
    return mark_book_unread(&marks->book) > 0;
}

bool marks_show_backlog(const struct marks *marks, int64_t now_ms)
{
    return mark_book_behind_ms(&marks->book, now_ms) > BEHIND_MS;
}

int64_t marks_read(struct marks *marks, struct bytes body, int64_t *arrived_by_ms)
{
    struct reader reader = reader_of(body);
    int64_t series = (int64_t)reader_number(&reader, 8);
    uint64_t number = reader_number(&reader, 8);
    int64_t sent_wall_ms = (int64_t)reader_number(&reader, 8);
    *arrived_by_ms = 0;
    if (reader.failed || series != marks->series)
        return 0;
    *arrived_by_ms = mark_book_read(&marks->book, number);
    return sent_wall_ms <= clock_wall_ms() ? sent_wall_ms : 0;
}

bool marks_is_ping(const struct message *message)
{
    return bytes_are(properties_get(message->properties, PROPERTY_CONTENT_TYPE), PING_CONTENT_TYPE);
}

/* The answer takes a number in the book like a mark, and the next mark retires it. */
void marks_answer_ping(struct marks *marks, const struct message *ping)
{
    struct bytes queue = properties_get(ping->properties, PROPERTY_REPLY_TO);
    char *prefix = xasprintf("%s.doctor.", marks->route->engine->config->name);
    if (can_send(marks) && bytes_start_with(queue, prefix))
        publish(marks, queue, bytes_of(""));
    free(prefix);
}
