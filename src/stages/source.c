/* When the channel closes, what is queued is dropped, since the broker will send it again. Only the
 * batch that was being committed at that moment can end up stored twice. */
#include "stages/source.h"

#include "amqp/declare.h"
#include "core/units.h"
#include "runtime/clock.h"
#include "runtime/timer.h"

enum {
    /* A commit costs the server far more than a row, so a steady stream is gathered briefly. */
    GATHER_US = 5000
};

#define UNPLACED_BYTES (8 * MEGABYTE)

struct source {
    struct engine *engine;
    const struct source_handlers *handlers;
    void *owner;
    struct channel *channel;
    struct timer *timer;
    bool running;
    bool cancelled;
    struct message_list queued;
    struct placement *placement;
    uint64_t placing_tag; /* 0 if the channel has closed since */
    size_t placing_bytes;
    int64_t placed_us;
};

/* A prefetch limits only the count, so the bytes are limited by not reading. */
static void account(struct engine *engine, size_t added_bytes, size_t removed_bytes)
{
    engine->unplaced_bytes += added_bytes - removed_bytes;
    bool paused = engine->unplaced_bytes > UNPLACED_BYTES;
    if (paused != engine->reading_paused)
        link_pause(engine->consumer, paused);
    engine->reading_paused = paused;
}

static void reset(struct source *source, const struct closure *closure)
{
    source->handlers->on_reset(source->owner, closure);
    account(source->engine, 0, source->queued.cost_bytes);
    message_list_clear(&source->queued);
}

static void on_open(void *owner, struct channel *channel)
{
    struct source *source = owner;
    source->handlers->on_open(source->owner, channel);
}

static void on_reply(void *owner, uint32_t method, const void *reply)
{
    struct source *source = owner;
    if (source->handlers->on_reply)
        source->handlers->on_reply(source->owner, method, reply);
    if (source->cancelled)
        timer_within_ms(source->timer, 0);
}

static void on_close(void *owner, const struct closure *closure)
{
    struct source *source = owner;
    source->placing_tag = 0;
    reset(source, closure);
    timer_within_ms(source->timer, 0);
}

static void on_message(void *owner, const struct envelope *envelope, struct message *message)
{
    struct source *source = owner;
    if (source->cancelled) {
        free(message);
        return;
    }
    message->received_ms = clock_wall_ceiling_ms();
    message->flags = envelope->redelivered ? FLAG_REDELIVERED : 0;
    account(source->engine, message_cost(message), 0);
    source->handlers->on_message(source->owner, envelope, message);
}

static const struct channel_handlers channel_handlers = {
    .on_open = on_open, .on_reply = on_reply, .on_close = on_close, .on_message = on_message};

static void on_placed(void *owner, bool set_aside)
{
    (void)set_aside;
    struct source *source = owner;
    source->placement = NULL;
    account(source->engine, 0, source->placing_bytes);
    if (source->placing_tag)
        channel_ack(source->channel, source->placing_tag);
    if (source->handlers->on_placed)
        source->handlers->on_placed(source->owner);
    timer_within_ms(source->timer, 0);
}

static void place_queued(struct source *source)
{
    int64_t now_us = clock_monotonic_us();
    bool plenty = source->queued.count >= PLACEMENT_MESSAGES || source->engine->reading_paused;
    int64_t wait_us = plenty ? 0 : source->placed_us + GATHER_US - now_us;
    if (wait_us > 0 || !placement_may_begin(source->engine)) {
        timer_within_us(source->timer, wait_us > 0 ? wait_us : GATHER_US);
        return;
    }
    struct placement *placement = placement_new(source->engine, on_placed, source);
    source->placement = placement;
    source->placed_us = now_us;
    source->placing_bytes = 0;
    while (source->queued.first && !placement_is_full(placement)) {
        struct message *message = message_list_take(&source->queued);
        source->placing_tag = message->tag;
        source->placing_bytes += message_cost(message);
        source->handlers->place(source->owner, placement, message);
    }
    /* Marks alone cost no commit, so they need not hold up what follows. */
    if (placement_is_empty(placement))
        source->placed_us = 0;
    placement_commit(placement);
}

/* The answer to the cancel shows that the acknowledgements before it have reached the queue. */
static void wind_down(struct source *source)
{
    if (!source->cancelled) {
        source->cancelled = true;
        reset(source, NULL);
        if (channel_is_ready(source->channel))
            declare_no_consumer(source->channel);
    }
    if (channel_is_ready(source->channel) && !channel_is_settled(source->channel))
        return;
    channel_free(source->channel);
    source->channel = NULL;
    source->cancelled = false;
}

static void step(void *owner)
{
    struct source *source = owner;
    if (source->placement)
        return;
    if (source->channel && (source->cancelled || !source->running))
        wind_down(source);
    if (source->running && !source->channel)
        source->channel = channel_new(source->engine->consumer, &channel_handlers, source);
    if (source->queued.first)
        place_queued(source);
}

struct source *source_new(struct engine *engine, const struct source_handlers *handlers,
                          void *owner)
{
    struct source *source = xmalloc(sizeof *source);
    *source = (struct source){.engine = engine, .handlers = handlers, .owner = owner};
    source->timer = timer_new(engine->base, step, source);
    return source;
}

void source_free(struct source *source)
{
    if (source->placement)
        placement_free(source->placement);
    channel_free(source->channel);
    message_list_clear(&source->queued);
    timer_free(source->timer);
    free(source);
}

void source_run(struct source *source, bool running)
{
    source->running = running;
    timer_within_ms(source->timer, 0);
}

void source_queue(struct source *source, struct message *message)
{
    message_list_append(&source->queued, message);
    if (source->queued.count == 1 || source->queued.count == PLACEMENT_MESSAGES ||
        source->engine->reading_paused)
        timer_within_ms(source->timer, 0);
}

struct channel *source_channel(const struct source *source)
{
    return channel_is_ready(source->channel) && !source->cancelled ? source->channel : NULL;
}

bool source_is_idle(const struct source *source)
{
    return !source->placement && !source->queued.first;
}

bool source_has_stopped(const struct source *source)
{
    return !source->placement && !source->channel;
}
