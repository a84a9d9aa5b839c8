/* A message arrived no later than it was read. While the intake is behind, messages are held until
 * the next mark is read, since they arrived no later than that mark was confirmed. The mark must
 * really be read first: it may have been purged, and the messages may then be newer than it. */
#include "stages/intake.h"

#include "core/properties.h"
#include "core/traces.h"
#include "core/units.h"
#include "runtime/clock.h"
#include "stages/admission.h"
#include "stages/dispatch.h"
#include "stages/marks.h"
#include "stages/source.h"
#include "stages/stamp.h"
#include "stages/topology.h"

enum {
    PREFETCH = 8192,
    MOST_HELD = PREFETCH / 2,
    /* If nothing comes for this long, no mark is on its way. */
    SILENT_HOLD_MS = 250,
    LONGEST_HOLD_MS = 1000,
    BUSY_MESSAGES = 16,
    /* With work in hand and nothing new for this long, the prefetch may be used up. */
    STARVED_MS = 20,
    MEASURE_MS = 5000
};

#define BUSY_BYTES (128 * KILOBYTE)

struct intake {
    struct route *route;
    struct source *source;
    struct name inlet;
    struct message_list held;
    struct message_list pings; /* to answer when the batch under way has committed */
    int64_t placing_through_ms;
    int64_t heard_ms;
    int64_t holding_since_ms;
    int64_t measured_ms;
    bool declare_wanted;
    size_t recent_messages;
    size_t recent_bytes;
};

static void declare(struct intake *intake, struct channel *channel)
{
    const char *daemon = intake->route->engine->config->name;
    intake->declare_wanted = false;
    topology_declare_shared(channel, daemon);
    topology_declare_intake(channel, daemon, intake->route->config);
}

static void on_open(void *owner, struct channel *channel)
{
    struct intake *intake = owner;
    struct route *route = intake->route;
    declare(intake, channel);
    declare_consumer(channel, name_intake_queue(route->engine->config->name, route->name).text,
                     PREFETCH);
}

static void on_reply(void *owner, uint32_t method, const void *reply)
{
    struct intake *intake = owner;
    struct route *route = intake->route;
    const amqp_queue_declare_ok_t *queue = reply;
    struct bytes name;
    if (method == AMQP_QUEUE_DECLARE_OK_METHOD &&
        name_classify(route->engine->config->name, bytes_from_amqp(queue->queue), &name) ==
            OWN_QUEUE_INTAKE)
        route->metrics->held[HOLDER_INTAKE] = queue->message_count;
}

/* `arrived_by_ms` is 0 if nothing is known. */
static void release_held(struct intake *intake, int64_t arrived_by_ms)
{
    for (struct message *message; (message = message_list_take(&intake->held));) {
        if (arrived_by_ms && arrived_by_ms < message->received_ms &&
            !(message->flags & FLAG_NO_CREDIT))
            message->received_ms = arrived_by_ms;
        source_queue(intake->source, message);
    }
}

static void on_message(void *owner, const struct envelope *envelope, struct message *message)
{
    struct intake *intake = owner;
    struct route *route = intake->route;
    intake->heard_ms = clock_monotonic_ms();
    if (bytes_are(envelope->exchange, intake->inlet.text)) {
        int64_t arrived_by_ms;
        message->flags = FLAG_OWN;
        message->due_ms = marks_read(route->marks, message->body, &arrived_by_ms);
        release_held(intake, arrived_by_ms);
        source_queue(intake->source, message);
        return;
    }
    intake->recent_messages++;
    intake->recent_bytes += message->body.size;
    if (!intake->held.first && !marks_show_backlog(route->marks, intake->heard_ms)) {
        source_queue(intake->source, message);
        return;
    }
    if (envelope->redelivered || properties_get(message->properties, PROPERTY_PRIORITY).data)
        message->flags |= FLAG_NO_CREDIT;
    if (!intake->held.first)
        intake->holding_since_ms = intake->heard_ms;
    message_list_append(&intake->held, message);
    if (intake->held.count > MOST_HELD)
        source_queue(intake->source, message_list_take(&intake->held));
}

static void on_reset(void *owner, const struct closure *closure)
{
    struct intake *intake = owner;
    release_held(intake, 0);
    if (closure)
        engine_log_closure("intake of route", intake->route->name, closure);
}

static void place(void *owner, struct placement *placement, struct message *message)
{
    struct intake *intake = owner;
    struct engine *engine = intake->route->engine;
    if (!(message->flags & FLAG_OWN)) {
        message = traces_remove(message, engine->config->name, message->flags & FLAG_REDELIVERED);
        stamp_apply(engine->stamp, message);
        admission_from_broker(placement, intake->route, message);
    } else if (marks_is_ping(message)) {
        placement_write_anyway(placement);
        message_list_append(&intake->pings, message);
    } else {
        if (message->due_ms)
            intake->placing_through_ms = message->due_ms;
        free(message);
    }
}

static void on_placed(void *owner)
{
    struct intake *intake = owner;
    struct route *route = intake->route;
    if (intake->placing_through_ms) {
        route->read_through_ms = intake->placing_through_ms;
        intake->placing_through_ms = 0;
        dispatch_wake(route->dispatch);
    }
    for (const struct message *ping = intake->pings.first; ping; ping = ping->next)
        marks_answer_ping(route->marks, ping);
    message_list_clear(&intake->pings);
}

static const struct source_handlers handlers = {.on_open = on_open,
                                                .on_reply = on_reply,
                                                .on_message = on_message,
                                                .on_reset = on_reset,
                                                .place = place,
                                                .on_placed = on_placed};

struct intake *intake_new(struct route *route)
{
    struct intake *intake = xcalloc(1, sizeof *intake);
    intake->route = route;
    intake->inlet = name_inlet_exchange(route->engine->config->name);
    intake->source = source_new(route->engine, &handlers, intake);
    return intake;
}

void intake_free(struct intake *intake)
{
    source_free(intake->source);
    message_list_clear(&intake->held);
    message_list_clear(&intake->pings);
    free(intake);
}

void intake_reconcile(struct intake *intake)
{
    struct route *route = intake->route;
    source_run(intake->source, route->running && stamp_is_known(route->engine->stamp));
}

void intake_declare(struct intake *intake)
{
    intake->declare_wanted = true;
}

static bool holding_is_futile(const struct intake *intake, int64_t now_ms)
{
    return intake->route->engine->reading_paused || now_ms - intake->heard_ms > SILENT_HOLD_MS ||
           now_ms - intake->holding_since_ms > LONGEST_HOLD_MS;
}

bool intake_tick(struct intake *intake)
{
    struct route *route = intake->route;
    struct engine *engine = route->engine;
    struct channel *channel = source_channel(intake->source);
    int64_t now_ms = clock_monotonic_ms();
    bool idle = source_is_idle(intake->source);
    if (!marks_are_unread(route->marks) || (idle && holding_is_futile(intake, now_ms)))
        release_held(intake, 0);
    /* The clock has stepped back, so the time that was read through has not come yet. */
    if (route->read_through_ms > clock_wall_ms())
        route->read_through_ms = 0;

    if (channel_is_settled(channel) && intake->declare_wanted) {
        declare(intake, channel);
    } else if (channel_is_settled(channel) && now_ms - intake->measured_ms >= MEASURE_MS) {
        intake->measured_ms = now_ms;
        declare_queue_exists(channel, name_intake_queue(engine->config->name, route->name).text);
    }

    bool busy = intake->recent_messages >= BUSY_MESSAGES || intake->recent_bytes >= BUSY_BYTES ||
                (!idle && now_ms - intake->heard_ms > STARVED_MS) || engine->reading_paused ||
                !channel;
    intake->recent_messages = intake->recent_bytes = 0;
    return busy;
}

bool intake_is_ready(const struct intake *intake)
{
    return source_channel(intake->source) != NULL;
}

bool intake_is_quiet(const struct intake *intake)
{
    return source_has_stopped(intake->source);
}
