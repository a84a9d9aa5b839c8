#include "delayctl/broker.h"

#include "runtime/timer.h"

enum {
    CONFIRM_PATIENCE_MS = 30000,
    FAREWELL_MS = 1000
};

static void on_deadline(void *owner)
{
    ((struct broker *)owner)->timed_out = true;
}

static void on_close(void *owner, const struct closure *closure)
{
    struct broker *broker = owner;
    if (!broker->broken && !broker->closed)
        broker->closure = *closure;
    broker->closed = true;
}

static void on_down(void *owner, const struct closure *closure, bool was_up)
{
    (void)was_up;
    struct broker *broker = owner;
    if (!broker->broken)
        broker->closure = *closure;
    broker->broken = true;
}

static void on_blocked(void *owner, const char *reason)
{
    struct broker *broker = owner;
    struct closure closure = {0};
    if (!reason)
        return;
    error_format(&closure.why, "%s has an alarm, and takes no messages: %s",
                 link_node(broker->link)->label, reason);
    on_down(broker, &closure, true);
}

static void on_reply(void *owner, uint32_t method, const void *reply)
{
    struct broker *broker = owner;
    if (method != AMQP_QUEUE_DECLARE_OK_METHOD)
        return;
    const amqp_queue_declare_ok_t *queue = reply;
    broker->queue_length = queue->message_count;
    broker->queue_consumers = queue->consumer_count;
}

static void on_message(void *owner, const struct envelope *envelope, struct message *message)
{
    (void)envelope;
    struct broker *broker = owner;
    if (broker->arrival)
        free(message);
    else
        broker->arrival = message;
}

static void on_confirm(void *owner, uint64_t first, uint64_t last, bool taken)
{
    (void)first;
    (void)last;
    struct broker *broker = owner;
    broker->confirmed = true;
    broker->taken = taken;
}

static const struct link_handlers link_handlers = {.on_down = on_down, .on_blocked = on_blocked};
static const struct channel_handlers plain_handlers = {
    .on_reply = on_reply, .on_close = on_close, .on_message = on_message};
static const struct channel_handlers confirming_handlers = {
    .on_close = on_close, .on_message = on_message, .on_confirm = on_confirm};

typedef bool condition(const struct broker *broker);

static bool is_up(const struct broker *broker)
{
    return link_is_up(broker->link);
}

static bool is_down(const struct broker *broker)
{
    return !link_is_up(broker->link);
}

static bool is_settled(const struct broker *broker)
{
    return channel_is_settled(broker->channel);
}

static bool is_confirmed(const struct broker *broker)
{
    return broker->confirmed;
}

static bool has_arrival(const struct broker *broker)
{
    return broker->arrival != NULL;
}

static bool run_until(struct broker *broker, condition *done, int64_t patience_ms)
{
    broker->timed_out = false;
    timer_within_ms(broker->deadline, patience_ms);
    while (!broker->broken && !broker->closed && !broker->timed_out && !done(broker))
        event_base_loop(broker->base, EVLOOP_ONCE);
    timer_stop(broker->deadline);
    return !broker->broken && !broker->closed && done(broker);
}

/* For what the broker must answer. */
static bool insist(struct broker *broker, condition *done, int64_t patience_ms)
{
    if (run_until(broker, done, patience_ms))
        return true;
    if (broker->timed_out) {
        struct closure closure = {0};
        error_format(&closure.why, "%s: no answer within %d s", link_node(broker->link)->label,
                     (int)(patience_ms / 1000));
        on_down(broker, &closure, true);
    }
    return false;
}

static void end_channel(struct broker *broker)
{
    channel_free(broker->channel);
    free(broker->arrival);
    broker->channel = NULL;
    broker->arrival = NULL;
    broker->closed = broker->confirmed = false;
}

bool broker_open(struct broker *broker, struct config *config, int node)
{
    *broker = (struct broker){.base = allocated(event_base_new())};
    broker->deadline = timer_new(broker->base, on_deadline, broker);
    int last = node == ANY_NODE ? (int)config->amqp.node_count - 1 : node;
    for (int next = node == ANY_NODE ? 0 : node; next <= last; next++) {
        if (broker->link)
            link_free(broker->link);
        broker->broken = false;
        broker->link = link_new(broker->base, config, next, "delayctl", &link_handlers, broker);
        if (insist(broker, is_up, BROKER_PATIENCE_MS))
            return true;
    }
    return false;
}

void broker_close(struct broker *broker)
{
    if (!broker->base)
        return;
    end_channel(broker);
    link_close(broker->link);
    run_until(broker, is_down, FAREWELL_MS);
    link_free(broker->link);
    timer_free(broker->deadline);
    /* libevent releases a connection's buffers in a later turn. */
    event_base_loop(broker->base, EVLOOP_NONBLOCK);
    event_base_free(broker->base);
    *broker = (struct broker){0};
}

static bool begin(struct broker *broker, const struct channel_handlers *handlers)
{
    end_channel(broker);
    if (broker->broken)
        return false;
    broker->closure = (struct closure){0};
    broker->channel = channel_new(broker->link, handlers, broker);
    return broker_settle(broker);
}

bool broker_begin(struct broker *broker)
{
    return begin(broker, &plain_handlers);
}

bool broker_settle(struct broker *broker)
{
    return insist(broker, is_settled, BROKER_PATIENCE_MS);
}

static bool find(struct broker *broker, void (*declare)(struct channel *, const char *),
                 const char *name)
{
    if (!broker_begin(broker))
        return false;
    declare(broker->channel, name);
    return broker_settle(broker);
}

bool broker_find_exchange(struct broker *broker, const char *name)
{
    return find(broker, declare_exchange_exists, name);
}

bool broker_find_queue(struct broker *broker, const char *name)
{
    broker->queue_length = broker->queue_consumers = 0;
    return find(broker, declare_queue_exists, name);
}

bool broker_said(const struct broker *broker, int code)
{
    return !broker->broken && broker->closed && broker->closure.code == code;
}

bool broker_publish(struct broker *broker, const struct publication *publication)
{
    struct error *why = &broker->closure.why;
    if (!begin(broker, &confirming_handlers))
        return false;
    if (publication->properties.size > link_properties_limit(broker->link))
        return error_set(why, "the headers are larger than its frame_max allows");
    channel_publish(broker->channel, publication);
    if (!insist(broker, is_confirmed, CONFIRM_PATIENCE_MS))
        return broker->broken && error_set(why, "%s; the message may yet be taken", why->text);
    if (broker->arrival)
        return error_set(why, "no queue is bound to the exchange");
    return broker->taken || error_set(why, "a queue refused the message; it may be full");
}

bool broker_receive(struct broker *broker)
{
    return run_until(broker, has_arrival, BROKER_PATIENCE_MS);
}

bool broker_error(const struct broker *broker, struct error *error)
{
    return error_set(error, "broker: %s", broker->closure.why.text);
}
