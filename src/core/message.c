#include "core/message.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/alloc.h"

static struct bytes keep(uint8_t **room, struct bytes bytes)
{
    struct bytes kept = bytes_at(*room, bytes.size);
    if (bytes.size)
        memcpy(*room, bytes.data, bytes.size);
    *room += bytes.size;
    return kept;
}

struct message *message_copy_head(const struct message *view, size_t body_size, uint8_t **body)
{
    struct message *message = xmalloc(sizeof *message + view->key.size + view->routing_key.size +
                                      view->properties.size + body_size);
    uint8_t *room = (uint8_t *)(message + 1);
    *message = *view;
    message->next = NULL;
    if (view->key.data)
        message->key = keep(&room, view->key);
    message->routing_key = keep(&room, view->routing_key);
    message->properties = keep(&room, view->properties);
    message->body = bytes_at(room, body_size);
    *body = room;
    return message;
}

struct message *message_copy(const struct message *view)
{
    uint8_t *body;
    struct message *message = message_copy_head(view, view->body.size, &body);
    keep(&body, view->body);
    return message;
}

struct message_name message_name(const char *tag, const struct message *message)
{
    struct message_name name;
    snprintf(name.text, sizeof name.text, "%s-%" PRIx64, tag, (uint64_t)message_known_id(message));
    return name;
}

int64_t message_id_in_name(struct bytes name)
{
    struct printable text = bytes_printable(name);
    const char *dash = strchr(text.text, '-');
    return dash ? strtoll(dash + 1, NULL, 16) : 0;
}

void message_list_append(struct message_list *list, struct message *message)
{
    struct message **link = list->last ? &list->last->next : &list->first;
    message->next = NULL;
    *link = message;
    list->last = message;
    list->count++;
    list->cost_bytes += message_cost(message);
}

struct message *message_list_take_after(struct message_list *list, struct message *before)
{
    struct message **link = before ? &before->next : &list->first;
    struct message *message = *link;
    if (!message)
        return NULL;
    *link = message->next;
    if (!message->next)
        list->last = before;
    message->next = NULL;
    list->count--;
    list->cost_bytes -= message_cost(message);
    return message;
}

struct message *message_list_take(struct message_list *list)
{
    return message_list_take_after(list, NULL);
}

void message_list_clear(struct message_list *list)
{
    while (list->first)
        free(message_list_take(list));
}
