#include "stages/stamp.h"

#include <inttypes.h>
#include <sys/param.h>

#include "core/field.h"
#include "core/properties.h"
#include "runtime/clock.h"
#include "runtime/log.h"
#include "runtime/timer.h"
#include "stages/publishers.h"
#include "stages/topology.h"

#define STAMP_HEADER "timestamp_in_ms"

enum {
    STALE_STAMP = 1,
    PATIENCE_MS = 3000
};

struct stamp {
    struct engine *engine;
    struct channel *channel; /* while a try is under way */
    struct timer *patience;
    char *queue;
    bool known;
    bool overwrites;
    int64_t correction_ms; /* at least as much as the broker's clock is behind */
};

static void make_known(void *owner)
{
    struct stamp *stamp = owner;
    if (stamp->known)
        return;
    stamp->known = true;
    if (stamp->engine->route_count)
        engine_reconcile(stamp->engine);
}

static int64_t stamp_of(struct bytes headers)
{
    int64_t stamp_ms;
    return field_integer(field_find(headers, STAMP_HEADER), &stamp_ms) ? stamp_ms : 0;
}

static void on_open(void *owner, struct channel *channel)
{
    struct stamp *stamp = owner;
    const char *daemon = stamp->engine->config->name;
    free(stamp->queue);
    stamp->queue = xasprintf("%s.stamp.%" PRIx64, daemon, (uint64_t)engine_new_id(stamp->engine));
    topology_declare_inlet(channel, daemon);
    declare_private_queue(channel, stamp->queue);
    declare_binding(channel, stamp->queue, name_inlet_exchange(daemon).text, stamp->queue);
    declare_consumer(channel, stamp->queue, 1);
}

static void on_ready(void *owner)
{
    struct stamp *stamp = owner;
    struct buffer headers = {0};
    struct buffer encoded = {0};
    field_add_long(&headers, STAMP_HEADER, STALE_STAMP);
    properties_encode(&(struct properties){.values[PROPERTY_HEADERS] = buffer_bytes(&headers)},
                      &encoded);
    topology_send(stamp->channel, stamp->engine->config->name, bytes_of(stamp->queue),
                  buffer_bytes(&encoded), bytes_of(""), false);
    buffer_free(&encoded);
    buffer_free(&headers);
}

static void on_message(void *owner, const struct envelope *envelope, struct message *message)
{
    (void)envelope;
    struct stamp *stamp = owner;
    int64_t stamp_ms = stamp_of(properties_get(message->properties, PROPERTY_HEADERS));
    free(message);
    stamp->overwrites = stamp_ms > STALE_STAMP;
    stamp->correction_ms = clock_wall_ceiling_ms() - MAX(stamp_ms, 0);
    if (!stamp->overwrites)
        log_warning("trust_timestamp is ignored: the broker does not overwrite " STAMP_HEADER
                    "; set "
                    "message_interceptors.incoming.set_header_timestamp.overwrite = true there");
    channel_free(stamp->channel);
    stamp->channel = NULL;
    make_known(stamp);
}

static void on_close(void *owner, const struct closure *closure)
{
    (void)owner;
    engine_log_closure("trying the broker's", STAMP_HEADER, closure);
}

static const struct channel_handlers handlers = {
    .on_open = on_open, .on_ready = on_ready, .on_close = on_close, .on_message = on_message};

struct stamp *stamp_new(struct engine *engine)
{
    struct stamp *stamp = xcalloc(1, sizeof *stamp);
    stamp->engine = engine;
    stamp->known = !engine->config->amqp.trust_timestamp;
    stamp->patience = timer_new(engine->base, make_known, stamp);
    timer_within_ms(stamp->patience, PATIENCE_MS);
    stamp_check(stamp);
    return stamp;
}

void stamp_free(struct stamp *stamp)
{
    channel_free(stamp->channel);
    timer_free(stamp->patience);
    free(stamp->queue);
    free(stamp);
}

void stamp_check(struct stamp *stamp)
{
    if (!stamp->channel && stamp->engine->config->amqp.trust_timestamp)
        stamp->channel = channel_new(publishers_own(stamp->engine->publishers), &handlers, stamp);
}

bool stamp_is_known(const struct stamp *stamp)
{
    return stamp->known;
}

/* Dead-lettering keeps the stamp of the first publish. */
void stamp_apply(const struct stamp *stamp, struct message *message)
{
    if (!stamp->overwrites || !stamp->engine->config->amqp.trust_timestamp)
        return;
    struct bytes headers = properties_get(message->properties, PROPERTY_HEADERS);
    int64_t stamp_ms = stamp_of(headers);
    if (stamp_ms > 0 && stamp_ms < message->received_ms - stamp->correction_ms &&
        !field_find(headers, "x-death").type)
        message->received_ms = stamp_ms + stamp->correction_ms;
}
