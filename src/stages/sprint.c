#include "stages/sprint.h"

#include <sys/param.h>

#include "core/units.h"
#include "stages/dispatch.h"
#include "store/pages.h"

#define PAGE_BYTES MEGABYTE

struct sprint {
    struct route *route;
    struct page page;
    bool reading;
    unsigned retreats; /* the window's, when the read began */
    int64_t until_ms;
};

static void on_page(void *owner, const struct job *job)
{
    struct sprint *sprint = owner;
    struct route *route = sprint->route;
    struct window *window = &route->window;
    struct message view;
    sprint->reading = false;
    pages_open_messages(job, &sprint->page);
    /* After a retreat, whether before or among these rows, there would be a gap behind the rest. */
    while (window->retreats == sprint->retreats && pages_next_message(&sprint->page, &view)) {
        window_advance(window, message_position(&view));
        window_offer(window, message_copy(&view));
    }
    if (window->retreats == sprint->retreats && page_was_last(&sprint->page))
        window_advance(window, (struct position){sprint->until_ms, INT64_MAX});
    dispatch_wake(route->dispatch);
}

struct sprint *sprint_new(struct route *route)
{
    struct sprint *sprint = xmalloc(sizeof *sprint);
    *sprint = (struct sprint){.route = route};
    return sprint;
}

void sprint_free(struct sprint *sprint)
{
    free(sprint);
}

void sprint_refill(struct sprint *sprint, int64_t now_ms)
{
    struct route *route = sprint->route;
    int64_t scan_interval_ms = route->engine->config->scan_interval_ms;
    size_t room_bytes = window_room_bytes(&route->window);
    if (sprint->reading || room_bytes == 0 ||
        route->window.cursor.fire_ms >= now_ms + scan_interval_ms)
        return;
    sprint->reading = true;
    sprint->retreats = route->window.retreats;
    sprint->until_ms = now_ms + scan_interval_ms + scan_interval_ms / 2;
    struct job *job = job_new(on_page, sprint);
    page_limit(&sprint->page, MIN(room_bytes, PAGE_BYTES));
    pages_read_messages(job, &sprint->page, route->id, route->window.cursor, sprint->until_ms);
    store_submit(route->engine->store, job);
}

bool sprint_is_reading(const struct sprint *sprint)
{
    return sprint->reading;
}
