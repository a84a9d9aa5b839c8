/* A consumer whose messages are placed in batches, and acknowledged once those have committed. */
#ifndef DELAYD_STAGES_SOURCE_H
#define DELAYD_STAGES_SOURCE_H

#include "stages/placement.h"

struct source_handlers {
    /* Declares the queue and consumes it. */
    void (*on_open)(void *owner, struct channel *channel);
    void (*on_reply)(void *owner, uint32_t method, const void *reply);
    /* Takes a message, whose `received_ms` is now. The owner passes each to source_queue(), in
     * order, sooner or later. */
    void (*on_message)(void *owner, const struct envelope *envelope, struct message *message);
    /* What is not acknowledged will come again: the owner passes on what it still holds. `closure`
     * is NULL when the source was told to stop. */
    void (*on_reset)(void *owner, const struct closure *closure);
    /* Takes over a queued message. */
    void (*place)(void *owner, struct placement *placement, struct message *message);
    /* May be NULL. */
    void (*on_placed)(void *owner);
};

struct source;

struct source *source_new(struct engine *engine, const struct source_handlers *handlers,
                          void *owner);
void source_free(struct source *source);

/* Stopping lets the batch under way finish, and gives the rest back to the broker. */
void source_run(struct source *source, bool running);
void source_queue(struct source *source, struct message *message);

/* NULL unless it is consuming. */
struct channel *source_channel(const struct source *source);

/* Nothing is queued or being placed. */
bool source_is_idle(const struct source *source);
bool source_has_stopped(const struct source *source);

#endif
