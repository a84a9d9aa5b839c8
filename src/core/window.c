#include "core/window.h"

#include <stdlib.h>

static size_t held_bytes(const struct window *window)
{
    return window->waiting.cost_bytes + window->taken.cost_bytes;
}

static void drop(struct window *window, struct message *message)
{
    timeline_remove(&window->waiting, message);
    free(message);
}

void window_rewind(struct window *window, struct position position)
{
    if (position_before(window->cursor, position))
        return;
    window->retreats++;
    window->cursor = (struct position){position.fire_ms, position.id - 1};
    struct message *last;
    while ((last = timeline_last(&window->waiting)) &&
           position_before(window->cursor, message_position(last)))
        drop(window, last);
}

static void trim(struct window *window)
{
    while (held_bytes(window) > window->budget_bytes && window->waiting.count > 1)
        window_rewind(window, message_position(timeline_last(&window->waiting)));
}

void window_offer(struct window *window, struct message *message)
{
    struct position position = message_position(message);
    if (position_before(window->cursor, position) || timeline_find(&window->waiting, position) ||
        timeline_find(&window->taken, position)) {
        free(message);
        return;
    }
    timeline_add(&window->waiting, message);
    trim(window);
}

void window_advance(struct window *window, struct position reached)
{
    if (position_before(window->cursor, reached))
        window->cursor = reached;
}

void window_forget(struct window *window, struct position position)
{
    struct message *message = timeline_find(&window->waiting, position);
    if (message)
        drop(window, message);
}

void window_set_budget(struct window *window, size_t budget_bytes)
{
    window->budget_bytes = budget_bytes;
    trim(window);
}

size_t window_room_bytes(const struct window *window)
{
    if (held_bytes(window) <= window->budget_bytes - window->budget_bytes / 4 &&
        held_bytes(window) < window->budget_bytes)
        return window->budget_bytes - held_bytes(window);
    return window->waiting.count == 0;
}

bool window_may_take(const struct window *window, const struct message *message)
{
    return window->taken.count == 0 ||
           window->taken.cost_bytes + message_cost(message) <= window->budget_bytes / 2;
}

void window_take(struct window *window, struct message *message)
{
    timeline_remove(&window->waiting, message);
    timeline_add(&window->taken, message);
}

void window_release(struct window *window, struct message *message)
{
    timeline_remove(&window->taken, message);
}
