/* A channel: open, let the owner set it up, then carry deliveries, returns and confirms.
 *
 * It closes when the broker objects to something, cancels its consumer, or the link goes down.
 * The owner hears of each through on_close, and the channel then opens again from the start.
 */
#include <assert.h>

#include "amqp/internal.h"
#include "runtime/clock.h"

enum {
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 2000,
    STABLE_MS = 5000,
    /* Keeps a full queue from making its channel reopen all the time. */
    UNSPOILT_MS = 200
};

enum channel_state {
    CHANNEL_DOWN,
    CHANNEL_SETTING_UP,
    CHANNEL_READY,
    CHANNEL_CLOSING
};

/* A delivery or a return, as its frames arrive. */
struct arrival {
    bool begun;
    struct envelope envelope;
    struct message view;
    uint8_t exchange[UINT8_MAX];
    uint8_t routing_key[UINT8_MAX];
    struct message *message;
    uint8_t *unfilled;
    size_t unfilled_size;
};

struct channel {
    LIST_ENTRY(channel) entry;
    struct link *link;
    const struct channel_handlers *handlers;
    void *owner;
    enum channel_state state;
    bool freed;
    bool spoilt;
    uint16_t number;
    unsigned unanswered;
    uint64_t published;
    int64_t opened_ms;
    int64_t pause_ms;
    struct timer *reopen;
    struct arrival arrival;
};

static const struct channel_handlers no_handlers;

static void send_method(struct channel *channel, uint32_t method, void *fields)
{
    if (channel->link->state == LINK_UP)
        link_send(channel->link, channel->number, method, fields);
}

static void go_down(struct channel *channel)
{
    struct link *link = channel->link;
    if (channel->number)
        link->numbered[channel->number] = NULL;
    free(channel->arrival.message);
    channel->arrival.message = NULL;
    channel->arrival.begun = false;
    channel->number = 0;
    channel->state = CHANNEL_DOWN;
    link->has_freed_channels |= channel->freed;
    if (clock_monotonic_ms() - channel->opened_ms >= STABLE_MS)
        channel->pause_ms = 0;
    timer_within_ms(channel->reopen,
                    backoff_next_ms(&channel->pause_ms, FIRST_PAUSE_MS, LONGEST_PAUSE_MS));
}

static void report(struct channel *channel, const struct closure *closure)
{
    if (channel->handlers->on_close)
        channel->handlers->on_close(channel->owner, closure);
}

static void open_channel(void *owner)
{
    struct channel *channel = owner;
    struct link *link = channel->link;
    if (link->state != LINK_UP || channel->state != CHANNEL_DOWN || channel->freed)
        return;
    unsigned number = 1;
    while (number <= link->channel_max && link->numbered[number])
        number++;
    channel->opened_ms = clock_monotonic_ms();
    if (number > link->channel_max) {
        link_enter(link);
        go_down(channel);
        report(channel, &(struct closure){.why = {"the broker's channel_max is too low"}});
        link_leave(link);
        return;
    }
    link->numbered[number] = channel;
    channel->number = (uint16_t)number;
    channel->state = CHANNEL_SETTING_UP;
    channel->unanswered = 0;
    channel->published = 0;
    channel->spoilt = false;
    channel_call(channel, AMQP_CHANNEL_OPEN_METHOD, &(amqp_channel_open_t){0});
}

static void begin_closing(struct channel *channel)
{
    send_method(channel, AMQP_CHANNEL_CLOSE_METHOD,
                &(amqp_channel_close_t){.reply_code = AMQP_REPLY_SUCCESS});
    channel->state = CHANNEL_CLOSING;
}

void channels_open(struct link *link)
{
    struct channel *channel;
    LIST_FOREACH (channel, &link->channels, entry) {
        timer_stop(channel->reopen);
        timer_within_ms(channel->reopen, 0);
    }
}

/* All go down before any owner hears, so that none finds another channel still ready. */
void channels_lose(struct link *link, const struct closure *closure)
{
    struct channel *open[MAX_CHANNEL];
    size_t count = 0;
    struct channel *channel;
    LIST_FOREACH (channel, &link->channels, entry) {
        if (channel->state == CHANNEL_SETTING_UP || channel->state == CHANNEL_READY)
            open[count++] = channel;
        if (channel->state != CHANNEL_DOWN)
            go_down(channel);
    }
    for (size_t i = 0; closure && i < count; i++)
        report(open[i], closure);
}

void channels_reap(struct link *link)
{
    if (!link->has_freed_channels)
        return;
    link->has_freed_channels = false;
    for (struct channel *next, *channel = LIST_FIRST(&link->channels); channel; channel = next) {
        next = LIST_NEXT(channel, entry);
        if (channel->freed && channel->state == CHANNEL_DOWN) {
            LIST_REMOVE(channel, entry);
            timer_free(channel->reopen);
            free(channel);
        }
    }
}

static void receive_close(struct channel *channel, const amqp_channel_close_t *close)
{
    struct closure closure = {.code = close->reply_code,
                              .method = (uint32_t)close->class_id << 16 | close->method_id};
    error_format(&closure.why, "%s", bytes_printable(bytes_from_amqp(close->reply_text)).text);
    send_method(channel, AMQP_CHANNEL_CLOSE_OK_METHOD, &(amqp_channel_close_ok_t){0});
    if (channel->state == CHANNEL_CLOSING)
        return;
    /* One refused message says nothing against the next. */
    if (closure.code == AMQP_PRECONDITION_FAILED && closure.method == AMQP_BASIC_PUBLISH_METHOD)
        channel->pause_ms = 0;
    go_down(channel);
    report(channel, &closure);
}

static void receive_answer(struct channel *channel, const amqp_method_t *method)
{
    if (channel->unanswered == 0)
        return;
    channel->unanswered--;
    if (method->id == AMQP_CHANNEL_OPEN_OK_METHOD) {
        if (channel->handlers->on_confirm)
            channel_call(channel, AMQP_CONFIRM_SELECT_METHOD, &(amqp_confirm_select_t){0});
        if (channel->handlers->on_open)
            channel->handlers->on_open(channel->owner, channel);
    } else if (channel->handlers->on_reply) {
        channel->handlers->on_reply(channel->owner, method->id, method->decoded);
    }
    if (channel->state == CHANNEL_SETTING_UP && channel->unanswered == 0) {
        channel->state = CHANNEL_READY;
        if (channel->handlers->on_ready)
            channel->handlers->on_ready(channel->owner);
    }
}

static void receive_confirm(struct channel *channel, uint64_t tag, bool multiple, bool taken)
{
    channel->pause_ms = 0;
    if (!taken && clock_monotonic_ms() - channel->opened_ms >= UNSPOILT_MS)
        channel->spoilt = true;
    if (channel->handlers->on_confirm)
        channel->handlers->on_confirm(channel->owner, multiple ? 1 : tag,
                                      multiple && tag == 0 ? channel->published : tag, taken);
}

static struct bytes keep_name(uint8_t room[UINT8_MAX], amqp_bytes_t name)
{
    return bytes_at(memcpy(room, bytes_from_amqp(name).data, name.len), name.len);
}

static void begin_arrival(struct arrival *arrival, amqp_bytes_t exchange, amqp_bytes_t routing_key)
{
    arrival->begun = true;
    arrival->envelope = (struct envelope){.exchange = keep_name(arrival->exchange, exchange)};
    arrival->view = (struct message){.routing_key = keep_name(arrival->routing_key, routing_key)};
}

static void receive_method(struct channel *channel, const amqp_method_t *method)
{
    struct arrival *arrival = &channel->arrival;
    if (method->id == AMQP_CHANNEL_CLOSE_METHOD) {
        receive_close(channel, method->decoded);
    } else if (channel->state == CHANNEL_CLOSING) {
        if (method->id == AMQP_CHANNEL_CLOSE_OK_METHOD)
            go_down(channel);
    } else if (method->id == AMQP_BASIC_DELIVER_METHOD) {
        const amqp_basic_deliver_t *deliver = method->decoded;
        begin_arrival(arrival, deliver->exchange, deliver->routing_key);
        arrival->envelope.redelivered = deliver->redelivered;
        arrival->view.tag = deliver->delivery_tag;
    } else if (method->id == AMQP_BASIC_RETURN_METHOD) {
        const amqp_basic_return_t *returned = method->decoded;
        begin_arrival(arrival, returned->exchange, returned->routing_key);
        arrival->envelope.return_code = returned->reply_code;
    } else if (method->id == AMQP_BASIC_ACK_METHOD) {
        const amqp_basic_ack_t *ack = method->decoded;
        receive_confirm(channel, ack->delivery_tag, ack->multiple, true);
    } else if (method->id == AMQP_BASIC_NACK_METHOD) {
        const amqp_basic_nack_t *nack = method->decoded;
        receive_confirm(channel, nack->delivery_tag, nack->multiple, false);
    } else if (method->id == AMQP_BASIC_CANCEL_METHOD) {
        begin_closing(channel);
        report(channel, &(struct closure){.method = method->id,
                                          .why = {"the broker cancelled the consumer; the queue "
                                                  "may have been deleted"}});
    } else {
        receive_answer(channel, method);
    }
}

static bool receive_content(struct channel *channel, const struct frame *frame, struct error *error)
{
    struct arrival *arrival = &channel->arrival;
    if (frame->type == AMQP_FRAME_HEADER && arrival->begun && !arrival->message) {
        if (!frame_decode_content_head(frame->payload, &arrival->unfilled_size,
                                       &arrival->view.properties, error))
            return false;
        arrival->message =
            message_copy_head(&arrival->view, arrival->unfilled_size, &arrival->unfilled);
    } else if (frame->type == AMQP_FRAME_BODY && arrival->message &&
               frame->payload.size <= arrival->unfilled_size) {
        memcpy(arrival->unfilled, frame->payload.data, frame->payload.size);
        arrival->unfilled += frame->payload.size;
        arrival->unfilled_size -= frame->payload.size;
    } else {
        return error_set(error, "the broker sent content out of turn");
    }
    if (arrival->unfilled_size > 0)
        return true;
    struct message *message = arrival->message;
    arrival->message = NULL;
    arrival->begun = false;
    if (channel->handlers->on_message)
        channel->handlers->on_message(channel->owner, &arrival->envelope, message);
    else
        free(message);
    return true;
}

bool channel_receive(struct channel *channel, const struct frame *frame, struct error *error)
{
    amqp_method_t method;
    if (frame->type != AMQP_FRAME_METHOD)
        return channel->state == CHANNEL_CLOSING || receive_content(channel, frame, error);
    if (!frame_decode_method(frame->payload, &channel->link->pool, &method, error))
        return false;
    receive_method(channel, &method);
    return true;
}

struct channel *channel_new(struct link *link, const struct channel_handlers *handlers, void *owner)
{
    struct channel *channel = xcalloc(1, sizeof *channel);
    channel->link = link;
    channel->handlers = handlers;
    channel->owner = owner;
    channel->reopen = timer_new(link->base, open_channel, channel);
    LIST_INSERT_HEAD(&link->channels, channel, entry);
    timer_within_ms(channel->reopen, 0);
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    struct link *link = channel->link;
    link_enter(link);
    channel->handlers = &no_handlers;
    channel->freed = true;
    link->has_freed_channels = true;
    if (channel->state == CHANNEL_SETTING_UP || channel->state == CHANNEL_READY)
        begin_closing(channel);
    link_leave(link);
}

bool channel_is_ready(const struct channel *channel)
{
    return channel && channel->state == CHANNEL_READY;
}

bool channel_is_settled(const struct channel *channel)
{
    return channel_is_ready(channel) && channel->unanswered == 0;
}

bool channel_is_open(const struct channel *channel)
{
    return channel && (channel->state == CHANNEL_SETTING_UP || channel->state == CHANNEL_READY);
}

bool channel_is_spoilt(const struct channel *channel)
{
    return channel_is_ready(channel) && channel->spoilt;
}

void channel_call(struct channel *channel, uint32_t method, void *request)
{
    assert(channel_is_open(channel));
    channel->unanswered++;
    send_method(channel, method, request);
}

void channel_ack(struct channel *channel, uint64_t tag)
{
    assert(channel_is_open(channel));
    send_method(channel, AMQP_BASIC_ACK_METHOD,
                &(amqp_basic_ack_t){.delivery_tag = tag, .multiple = 1});
}

uint64_t channel_publish(struct channel *channel, const struct publication *publication)
{
    struct link *link = channel->link;
    assert(channel->state == CHANNEL_READY);
    if (link->state == LINK_UP) {
        frame_add_publication(&link->scratch, channel->number, publication, link->frame_max);
        link_flush(link);
    }
    return ++channel->published;
}
