/* A connection: dial, log in, pass frames to channels, exchange heartbeats.
 *
 * It fails when the dial does, the socket errs or ends, the broker closes it, a frame makes no
 * sense, or nothing is heard for too long. Each of those ends in go_down(), which tells the
 * channels and the owner, and dials the next node after a pause.
 */
#include <event2/buffer.h>
#include <sys/ioctl.h>

#include "amqp/internal.h"
#include "core/units.h"
#include "runtime/clock.h"
#include "runtime/config.h"

enum {
    BEAT_MS = 500,
    SILENCE_MS = 9000,
    LOGIN_SILENCE_MS = 5000,
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 2000,
    STABLE_MS = 5000,
    THICK_READS_US = 250,
    NAP_US = 1000,
    POOL_PAGE_BYTES = 4096
};

#define OUTPUT_BYTES MEGABYTE

static const struct link_handlers no_handlers;

void link_enter(struct link *link)
{
    link->depth++;
}

void link_leave(struct link *link)
{
    if (--link->depth > 0)
        return;
    channels_reap(link);
    if (!link->freed)
        return;
    timer_free(link->timer);
    timer_free(link->nap);
    empty_amqp_pool(&link->pool);
    buffer_free(&link->scratch);
    config_release(link->config);
    free(link->purpose);
    free(link);
}

void link_flush(struct link *link)
{
    if (link->stream &&
        bufferevent_write(link->stream, link->scratch.data, link->scratch.size) != 0)
        allocated(NULL);
    link->scratch.size = 0;
    if (link->scratch.capacity > 4 * OUTPUT_BYTES)
        buffer_free(&link->scratch);
}

void link_send(struct link *link, uint16_t channel, uint32_t method, void *fields)
{
    frame_add_method(&link->scratch, channel, method, fields);
    link_flush(link);
}

static void hang_up(struct link *link)
{
    if (link->dial)
        dial_abandon(link->dial);
    if (link->stream)
        bufferevent_free(link->stream);
    link->dial = NULL;
    link->stream = NULL;
    link->blocked = false;
    timer_stop(link->timer);
}

static void go_down(struct link *link, struct closure *closure)
{
    bool was_up = link->state == LINK_UP;
    bool for_good = link->state == LINK_CLOSING || link->state == LINK_CLOSED;
    closure->whole_link = true;
    error_format(&closure->why, "%s: %s", link_node(link)->label, closure->why.text);
    if (was_up)
        link->worked_ms = link->heard_ms;
    hang_up(link);
    link->state = for_good ? LINK_CLOSED : LINK_WAITING;
    if (!for_good) {
        if (was_up && clock_monotonic_ms() - link->up_since_ms >= STABLE_MS)
            link->pause_ms = 0;
        link->attempt++;
        timer_within_ms(link->timer,
                        backoff_next_ms(&link->pause_ms, FIRST_PAUSE_MS, LONGEST_PAUSE_MS));
    }
    channels_lose(link, for_good ? NULL : closure);
    if (!for_good && link->handlers->on_down)
        link->handlers->on_down(link->owner, closure, was_up);
}

static void go_up(struct link *link)
{
    link->state = LINK_UP;
    link->up_since_ms = clock_monotonic_ms();
    link_pause(link, link->paused);
    channels_open(link);
    if (link->handlers->on_up)
        link->handlers->on_up(link->owner);
}

static void set_blocked(struct link *link, const char *reason)
{
    link->blocked = reason != NULL;
    if (link->handlers->on_blocked)
        link->handlers->on_blocked(link->owner, reason);
    if (!reason && link->handlers->on_room)
        link->handlers->on_room(link->owner);
}

static bool receive_method(struct link *link, struct bytes payload, struct closure *closure)
{
    amqp_method_t method;
    if (!frame_decode_method(payload, &link->pool, &method, &closure->why))
        return false;
    switch (method.id) {
    case AMQP_CONNECTION_START_METHOD:
        return login_start(link, method.decoded, &closure->why);
    case AMQP_CONNECTION_TUNE_METHOD:
        login_tune(link, method.decoded);
        return true;
    case AMQP_CONNECTION_OPEN_OK_METHOD:
        go_up(link);
        return true;
    case AMQP_CONNECTION_BLOCKED_METHOD: {
        const amqp_connection_blocked_t *blocked = method.decoded;
        set_blocked(link, bytes_printable(bytes_from_amqp(blocked->reason)).text);
        return true;
    }
    case AMQP_CONNECTION_UNBLOCKED_METHOD:
        set_blocked(link, NULL);
        return true;
    case AMQP_CONNECTION_CLOSE_METHOD: {
        const amqp_connection_close_t *close = method.decoded;
        closure->code = close->reply_code;
        closure->method = (uint32_t)close->class_id << 16 | close->method_id;
        return error_set(&closure->why, "%s",
                         bytes_printable(bytes_from_amqp(close->reply_text)).text);
    }
    default:
        return error_set(&closure->why, "the broker sent %s", amqp_method_name(method.id));
    }
}

static bool receive(struct link *link, struct bytes bytes, struct closure *closure)
{
    struct frame frame;
    recycle_amqp_pool(&link->pool);
    if (!frame_decode(bytes, &frame, &closure->why))
        return false;
    if (frame.channel == 0)
        return frame.type != AMQP_FRAME_METHOD || receive_method(link, frame.payload, closure);
    struct channel *channel = frame.channel <= MAX_CHANNEL ? link->numbered[frame.channel] : NULL;
    return !channel || link->state != LINK_UP || channel_receive(channel, &frame, &closure->why);
}

/* The broker writes each delivery by itself, and waking for one costs more than handling it. */
static void consider_nap(struct link *link)
{
    int64_t now_us = clock_monotonic_us();
    bool thick = now_us - link->read_us < THICK_READS_US;
    int unread_bytes;
    link->read_us = now_us;
    if (!thick || ioctl(bufferevent_getfd(link->stream), FIONREAD, &unread_bytes) != 0 ||
        unread_bytes > 0)
        return;
    bufferevent_disable(link->stream, EV_READ);
    timer_within_us(link->nap, NAP_US);
}

static void end_nap(void *owner)
{
    struct link *link = owner;
    if (link->stream && !(link->state == LINK_UP && link->paused))
        bufferevent_enable(link->stream, EV_READ);
}

/* Handles every whole frame that has arrived. libevent keeps a freed stream's input until this
 * callback returns. */
static void on_readable(struct bufferevent *stream, void *context)
{
    struct link *link = context;
    struct evbuffer *input = bufferevent_get_input(stream);
    struct closure closure = {0};
    bool healthy = true;
    link->heard_ms = clock_monotonic_ms();
    link_enter(link);
    while (healthy && link->stream && evbuffer_get_length(input) >= FRAME_HEAD_BYTES) {
        size_t size = frame_size(allocated(evbuffer_pullup(input, FRAME_HEAD_BYTES)));
        if (size == 0) {
            healthy = error_set(&closure.why, "its answer is not AMQP 0-9-1; check the port, and "
                                              "amqp:// against amqps://");
        } else if (size <= evbuffer_get_length(input)) {
            const uint8_t *frame = allocated(evbuffer_pullup(input, (ev_ssize_t)size));
            healthy = receive(link, bytes_at(frame, size), &closure);
            evbuffer_drain(input, size);
        } else {
            break;
        }
    }
    if (!healthy && link->stream)
        go_down(link, &closure);
    if (link->state == LINK_UP && link->gathers_reads)
        consider_nap(link);
    link_leave(link);
}

static void on_written(struct bufferevent *stream, void *context)
{
    (void)stream;
    struct link *link = context;
    link_enter(link);
    if (link->handlers->on_room)
        link->handlers->on_room(link->owner);
    link_leave(link);
}

static void fail(struct link *link, const char *why)
{
    struct closure closure = {0};
    error_format(&closure.why, "%s", why);
    link_enter(link);
    go_down(link, &closure);
    link_leave(link);
}

static void on_stream_event(struct bufferevent *stream, short what, void *context)
{
    struct error error;
    if (what & BEV_EVENT_CONNECTED)
        return;
    dial_explain(stream, what, &error);
    fail(context, error.text);
}

static void on_dialled(void *owner, struct bufferevent *stream, const struct error *error)
{
    struct link *link = owner;
    link->dial = NULL;
    if (!stream) {
        fail(link, error->text);
        return;
    }
    link->stream = stream;
    link->heard_ms = clock_monotonic_ms();
    bufferevent_setcb(stream, on_readable, on_written, on_stream_event, link);
    bufferevent_setwatermark(stream, EV_WRITE, OUTPUT_BYTES / 2, 0);
    bufferevent_set_max_single_write(stream, OUTPUT_BYTES);
    bufferevent_enable(stream, EV_READ | EV_WRITE);
    buffer_add(&link->scratch, bytes_at("AMQP\0\0\x09\x01", 8));
    link_flush(link);
    timer_within_ms(link->timer, BEAT_MS);
}

static void on_timer(void *owner)
{
    struct link *link = owner;
    if (link->state == LINK_WAITING) {
        size_t nodes = link->wanted_node == ANY_NODE ? link->config->amqp.node_count : 1;
        link->state = LINK_LOGGING_IN;
        link->dial = dial_start(link->base, link->config, link_node(link),
                                (unsigned)(link->attempt / nodes), on_dialled, link);
        return;
    }
    bool up = link->state == LINK_UP;
    if (!(up && link->paused) &&
        clock_monotonic_ms() - link->heard_ms > (up ? SILENCE_MS : LOGIN_SILENCE_MS)) {
        fail(link, "timed out: the broker has fallen silent");
        return;
    }
    if (up && evbuffer_get_length(bufferevent_get_output(link->stream)) == 0) {
        frame_add_heartbeat(&link->scratch);
        link_flush(link);
    }
    timer_within_ms(link->timer, BEAT_MS);
}

struct link *link_new(struct event_base *base, struct config *config, int node, const char *purpose,
                      const struct link_handlers *handlers, void *owner)
{
    struct link *link = xcalloc(1, sizeof *link);
    link->base = base;
    link->config = config_retain(config);
    link->wanted_node = node;
    link->worked_ms = clock_monotonic_ms();
    link->purpose = xstrdup(purpose);
    link->handlers = handlers ? handlers : &no_handlers;
    link->owner = owner;
    link->timer = timer_new(base, on_timer, link);
    link->nap = timer_new(base, end_nap, link);
    init_amqp_pool(&link->pool, POOL_PAGE_BYTES);
    timer_within_ms(link->timer, 0);
    return link;
}

void link_free(struct link *link)
{
    link_enter(link);
    link->freed = true;
    link->handlers = &no_handlers;
    link->state = LINK_CLOSED;
    hang_up(link);
    channels_lose(link, NULL);
    link_leave(link);
}

bool link_close(struct link *link)
{
    if (link->state == LINK_UP) {
        link_pause(link, false);
        link_send(link, 0, AMQP_CONNECTION_CLOSE_METHOD,
                  &(amqp_connection_close_t){.reply_code = AMQP_REPLY_SUCCESS});
        link->state = LINK_CLOSING;
    } else if (link->state != LINK_CLOSING) {
        hang_up(link);
        link->state = LINK_CLOSED;
    }
    return !link_is_up(link) || link->blocked;
}

bool link_is_up(const struct link *link)
{
    return link->state == LINK_UP || link->state == LINK_CLOSING;
}

bool link_is_blocked(const struct link *link)
{
    return link->blocked;
}

int64_t link_silence_ms(const struct link *link)
{
    if (link->state != LINK_UP)
        return clock_monotonic_ms() - link->worked_ms;
    return link->paused ? 0 : clock_monotonic_ms() - link->heard_ms;
}

bool link_has_room(const struct link *link)
{
    return link->state == LINK_UP && !link->blocked &&
           evbuffer_get_length(bufferevent_get_output(link->stream)) < OUTPUT_BYTES;
}

void link_gather_reads(struct link *link)
{
    link->gathers_reads = true;
}

void link_pause(struct link *link, bool paused)
{
    link->paused = paused;
    if (link->state != LINK_UP)
        return;
    link->heard_ms = clock_monotonic_ms();
    if (paused)
        bufferevent_disable(link->stream, EV_READ);
    else
        bufferevent_enable(link->stream, EV_READ);
}

const struct node_config *link_node(const struct link *link)
{
    const struct amqp_config *amqp = &link->config->amqp;
    return &amqp->nodes[link->wanted_node == ANY_NODE ? link->attempt % amqp->node_count
                                                      : (size_t)link->wanted_node];
}

bool link_uses_certificate(const struct link *link)
{
    const struct node_config *node = link_node(link);
    return node->tls && link->config->amqp.cert_file && !node->names_user;
}

int link_broker_version(const struct link *link)
{
    return link->broker_version;
}

size_t link_properties_limit(const struct link *link)
{
    return link->frame_max - FRAME_OVERHEAD_BYTES - CONTENT_HEAD_BYTES;
}
