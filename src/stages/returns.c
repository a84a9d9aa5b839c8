#include "stages/returns.h"

#include "core/bundle.h"
#include "core/properties.h"
#include "core/traces.h"
#include "stages/admission.h"
#include "stages/source.h"
#include "stages/topology.h"

enum {
    PREFETCH = 256
};

struct returns {
    struct engine *engine;
    struct source *source;
    struct name queue;
    bool of_lanes;
};

static void declare(const struct returns *returns, struct channel *channel)
{
    const char *daemon = returns->engine->config->name;
    topology_declare_shared(channel, daemon);
    if (returns->of_lanes)
        topology_declare_lane_returns(channel, daemon);
    else
        topology_declare_returns(channel, daemon);
}

static void on_open(void *owner, struct channel *channel)
{
    struct returns *returns = owner;
    declare(returns, channel);
    declare_consumer(channel, returns->queue.text, PREFETCH);
}

static void on_message(void *owner, const struct envelope *envelope, struct message *message)
{
    (void)envelope;
    struct returns *returns = owner;
    source_queue(returns->source, message);
}

static void on_reset(void *owner, const struct closure *closure)
{
    struct returns *returns = owner;
    if (closure)
        engine_log_closure("queue", returns->queue.text, closure);
}

static bool find_route(struct engine *engine, struct bytes name, struct route **route,
                       struct error *error)
{
    *route = engine_route_named(engine, name);
    return *route || error_set(error, "it belongs to route \"%s\", which is not known",
                               bytes_printable(name).text);
}

static bool unbundle(struct engine *engine, struct placement *placement, struct bytes body,
                     struct error *error)
{
    struct bundle bundle;
    struct route *route;
    if (!bundle_open(body, &bundle, error))
        return false;
    /* An empty one is a lane's tick. */
    if (bundle.members.rest.size == 0)
        return true;
    if (!find_route(engine, bundle.route, &route, error))
        return false;
    placement_unbundle(placement, route, &bundle);
    return true;
}

/* What a message is follows from the queue that it died in, which a producer cannot forge: the
 * broker puts the real death first. */
static void place(void *owner, struct placement *placement, struct message *message)
{
    struct returns *returns = owner;
    struct engine *engine = returns->engine;
    const char *daemon = engine->config->name;
    struct bytes headers = properties_get(message->properties, PROPERTY_HEADERS);
    struct bytes route_name;
    struct route *route;
    struct error error = {"it was dead-lettered by a queue that is not one of delayd's"};
    enum own_queue kind = name_classify(daemon, traces_last_queue(headers), &route_name);

    bool is_mark = kind == OWN_QUEUE_INTAKE &&
                   bytes_are(traces_last_exchange(headers), name_inlet_exchange(daemon).text);
    if (is_mark || (kind == OWN_QUEUE_TIER && unbundle(engine, placement, message->body, &error)))
        free(message);
    else if (kind == OWN_QUEUE_INTAKE && find_route(engine, route_name, &route, &error))
        admission_from_broker(placement, route,
                              traces_remove(message, daemon, message->flags & FLAG_REDELIVERED));
    else
        placement_keep_stray(placement, message, error.text);
}

static const struct source_handlers handlers = {
    .on_open = on_open, .on_message = on_message, .on_reset = on_reset, .place = place};

struct returns *returns_new(struct engine *engine, bool of_lanes)
{
    const char *daemon = engine->config->name;
    struct returns *returns = xmalloc(sizeof *returns);
    *returns = (struct returns){
        engine, source_new(engine, &handlers, returns),
        of_lanes ? name_lane_returns_queue(daemon) : name_returns_queue(daemon), of_lanes};
    return returns;
}

void returns_free(struct returns *returns)
{
    source_free(returns->source);
    free(returns);
}

void returns_reconcile(struct returns *returns)
{
    const struct engine *engine = returns->engine;
    source_run(returns->source, !engine->stopping && (!returns->of_lanes || engine->has_lanes));
}

void returns_declare(struct returns *returns)
{
    struct channel *channel = source_channel(returns->source);
    if (channel_is_settled(channel))
        declare(returns, channel);
}

bool returns_are_ready(const struct returns *returns)
{
    return source_channel(returns->source) != NULL;
}

bool returns_are_quiet(const struct returns *returns)
{
    return source_has_stopped(returns->source);
}
