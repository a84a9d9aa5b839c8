/* A message, in one allocation, and a list of them. */
#ifndef DELAYD_CORE_MESSAGE_H
#define DELAYD_CORE_MESSAGE_H

#include "core/bytes.h"

/* A place in a route's order. */
struct position {
    int64_t fire_ms;
    int64_t id;
};

static inline bool position_before(struct position a, struct position b)
{
    return a.fire_ms < b.fire_ms || (a.fire_ms == b.fire_ms && a.id < b.id);
}

/* On the stack it is a view of bytes that live elsewhere; message_copy() makes one that owns them.
 */
struct message {
    struct message *next;    /* in a list */
    struct message *earlier; /* these two in a timeline */
    struct message *later;
    int64_t id;       /* of its row; rises with arrival */
    int64_t first_id; /* the id that users know it by, if that is another; else 0 */
    int64_t last_id;  /* of a released group, whose members' ids are consecutive; else 0 */
    int64_t received_ms;
    int64_t due_ms;
    int64_t fire_ms; /* when to send it next: later than due_ms after a retry or rounding */
    int64_t recheck_ms;
    int32_t attempts; /* made so far */
    uint32_t flags;   /* for whoever holds it */
    uint64_t tag;     /* likewise: a delivery tag, a publish number or an outbox number */
    struct bytes key; /* absent if it has none */
    struct bytes routing_key;
    struct bytes properties; /* as they were published; see core/outgoing.h for what is sent */
    struct bytes body;
};

/* Release either with free(). The second leaves `body_size` bytes at `*body` to be filled. */
struct message *message_copy(const struct message *view);
struct message *message_copy_head(const struct message *view, size_t body_size, uint8_t **body);

/* What holding it costs, with the allocator's share. */
static inline size_t message_cost(const struct message *message)
{
    return sizeof *message + 32 + message->key.size + message->routing_key.size +
           message->properties.size + message->body.size;
}

static inline struct position message_position(const struct message *message)
{
    return (struct position){message->fire_ms, message->id};
}

static inline int64_t message_known_id(const struct message *message)
{
    return message->first_id ? message->first_id : message->id;
}

struct message_name {
    char text[32];
};

/* Its `delayd-id`. `tag` tells installations apart. */
struct message_name message_name(const char *tag, const struct message *message);

/* The known id in such a name; 0 if it is not one. */
int64_t message_id_in_name(struct bytes name);

/* First in, first out, and the owner of its messages. All zeros is an empty list. */
struct message_list {
    struct message *first;
    struct message *last;
    size_t count;
    size_t cost_bytes;
};

void message_list_append(struct message_list *list, struct message *message);

/* Unlinks the message after `before`, or the first if that is NULL. NULL if there is none. */
struct message *message_list_take_after(struct message_list *list, struct message *before);
struct message *message_list_take(struct message_list *list);
void message_list_clear(struct message_list *list);

#endif
