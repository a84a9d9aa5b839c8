/* A treap: a search tree by position and a heap by a hash of it, which keeps it shallow. */
#include "core/timeline.h"

static uint64_t rank(const struct message *message)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = ((uint64_t)message->id ^ (uint64_t)message->fire_ms << 32) * golden;
    hash = (hash ^ hash >> 32) * golden;
    return (hash ^ hash >> 29) * golden;
}

static struct message **child_toward(struct message *node, struct position position)
{
    return position_before(position, message_position(node)) ? &node->earlier : &node->later;
}

void timeline_add(struct timeline *timeline, struct message *message)
{
    struct position position = message_position(message);
    uint64_t own_rank = rank(message);
    struct message **link = &timeline->root;
    while (*link && rank(*link) > own_rank)
        link = child_toward(*link, position);

    /* The subtree that it displaces is split around it. */
    struct message **earlier = &message->earlier;
    struct message **later = &message->later;
    for (struct message *node = *link; node;) {
        if (position_before(position, message_position(node))) {
            *later = node;
            later = &node->earlier;
            node = node->earlier;
        } else {
            *earlier = node;
            earlier = &node->later;
            node = node->later;
        }
    }
    *earlier = NULL;
    *later = NULL;
    *link = message;
    timeline->count++;
    timeline->cost_bytes += message_cost(message);
}

void timeline_remove(struct timeline *timeline, struct message *message)
{
    struct message **link = &timeline->root;
    while (*link != message)
        link = child_toward(*link, message_position(message));

    struct message *earlier = message->earlier;
    struct message *later = message->later;
    while (earlier && later) {
        if (rank(earlier) > rank(later)) {
            *link = earlier;
            link = &earlier->later;
            earlier = earlier->later;
        } else {
            *link = later;
            link = &later->earlier;
            later = later->earlier;
        }
    }
    *link = earlier ? earlier : later;
    timeline->count--;
    timeline->cost_bytes -= message_cost(message);
}

struct message *timeline_find(const struct timeline *timeline, struct position position)
{
    struct message *node = timeline->root;
    while (node && (node->id != position.id || node->fire_ms != position.fire_ms))
        node = *child_toward(node, position);
    return node;
}

struct message *timeline_first(const struct timeline *timeline)
{
    struct message *node = timeline->root;
    while (node && node->earlier)
        node = node->earlier;
    return node;
}

struct message *timeline_last(const struct timeline *timeline)
{
    struct message *node = timeline->root;
    while (node && node->later)
        node = node->later;
    return node;
}
