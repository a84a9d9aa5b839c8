/* The soonest of a route's stored messages, held in memory within a budget.
 *
 * Every stored row up to `cursor` is either waiting or taken, and nothing beyond it is waiting.
 * So the first waiting message is always the next to send, however large the backlog is.
 */
#ifndef DELAYD_CORE_WINDOW_H
#define DELAYD_CORE_WINDOW_H

#include "core/timeline.h"

#define WINDOW_START ((struct position){-1, 0})

struct window {
    struct timeline waiting; /* owned */
    struct timeline taken;   /* owned by whoever took them, until they are released */
    struct position cursor;
    size_t budget_bytes; /* one waiting message and one taken are allowed whatever their size */
    unsigned retreats;   /* how often the cursor has moved back */
};

/* Takes over a message whose row has been committed, and frees it if it is beyond the cursor or
 * known already. Makes room by giving up the latest. */
void window_offer(struct window *window, struct message *message);

/* Says that all rows up to `reached` are about to be offered. Only valid for rows read from the
 * cursor on, with no retreat since. */
void window_advance(struct window *window, struct position reached);

/* Rows have appeared at or after `position` that were not offered. */
void window_rewind(struct window *window, struct position position);

/* The row is gone. Does nothing if its message is not waiting. */
void window_forget(struct window *window, struct position position);
void window_set_budget(struct window *window, size_t budget_bytes);

/* How many bytes are worth reading now; 0 for none. */
size_t window_room_bytes(const struct window *window);

/* At most half of the budget may be taken, so that reading ahead goes on. */
bool window_may_take(const struct window *window, const struct message *message);
void window_take(struct window *window, struct message *message);

/* The caller frees a released message, or offers it again. */
void window_release(struct window *window, struct message *message);

#endif
