/* Messages in order of position. Either end, or any message, is found in logarithmic time. */
#ifndef DELAYD_CORE_TIMELINE_H
#define DELAYD_CORE_TIMELINE_H

#include "core/message.h"

/* All zeros is empty. It links its messages without owning them; their positions must not change
 * while they are in it. */
struct timeline {
    struct message *root;
    size_t count;
    size_t cost_bytes;
};

/* The position must be free. */
void timeline_add(struct timeline *timeline, struct message *message);
void timeline_remove(struct timeline *timeline, struct message *message);

/* NULL if there is none. */
struct message *timeline_find(const struct timeline *timeline, struct position position);
struct message *timeline_first(const struct timeline *timeline);
struct message *timeline_last(const struct timeline *timeline);

#endif
