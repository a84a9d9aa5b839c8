/* Each node has a connection of its own, because a plugin holds what is published on its own node,
 * and because naming a type that is not installed can close the whole connection. */
#include "stages/nodes.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "runtime/clock.h"
#include "runtime/log.h"
#include "stages/backstop.h"
#include "stages/feed.h"
#include "stages/topology.h"
#include "stages/witness.h"

enum {
    PROBE_MS = 250
};

struct way {
    const struct route *route;
    struct outlet *outlet;
};

struct node {
    struct engine *engine;
    struct node_metrics *metrics; /* its label, load, lag and health live here */
    struct link *link;
    struct witness *witness;
    struct channel *probes;
    int64_t listening_since_ms; /* the backstop's, when that channel was made */
    struct way *ways;
    size_t way_count;
    struct error complaint; /* the last one logged */

    int64_t series;        /* tells this opening of the channel from any other */
    int64_t probed_ms;     /* when the last was sent */
    int64_t unanswered_ms; /* when the oldest that is still out was sent, or 0 */
    int64_t round_trip_ms; /* -1 until one returns */
};

struct nodes {
    struct engine *engine;
    struct node items[MAX_NODES];
    size_t count;
    bool wanted;
};

static void judge(struct node *node)
{
    struct node_metrics *metrics = node->metrics;
    bool was_healthy = metrics->healthy;
    int64_t waiting_ms = node->unanswered_ms ? clock_monotonic_ms() - node->unanswered_ms : 0;
    metrics->lag_ms = MAX(waiting_ms, node->round_trip_ms);
    bool lagging = metrics->lag_ms > node->engine->config->plugin.max_lag_ms;
    metrics->healthy = node->round_trip_ms >= 0 && !lagging &&
                       !witness_doubt_since_ms(node->witness) && !link_is_blocked(node->link);
    if (was_healthy && lagging)
        log_warning("the plugin at %s lags by %" PRId64 " ms, more than max_lag, and is not fed",
                    metrics->label, metrics->lag_ms);
    if (was_healthy || !metrics->healthy)
        return;
    log_info("feeding the plugin at %s", metrics->label);
    node->complaint.text[0] = '\0';
    feed_scan(node->engine->feed);
}

static void probe(void *owner)
{
    struct node *node = owner;
    node->probed_ms = clock_monotonic_ms();
    if (!node->unanswered_ms)
        node->unanswered_ms = node->probed_ms;
    note_send(node->probes, node->engine->config->name,
              (struct note){NOTE_PROBE, {node->probed_ms, node->series}}, 1);
}

static void forget_probes(struct node *node)
{
    node->series = engine_new_id(node->engine);
    node->unanswered_ms = 0;
    node->round_trip_ms = -1;
    node->metrics->healthy = false;
}

static void complain(struct node *node, const struct closure *closure)
{
    if (strcmp(closure->why.text, node->complaint.text) != 0)
        log_warning("the plugin at %s cannot be used, so timers do its work: %s",
                    node->metrics->label, closure->why.text);
    node->complaint = closure->why;
}

static void on_open(void *owner, struct channel *channel)
{
    struct node *node = owner;
    const char *daemon = node->engine->config->name;
    struct name exchange = name_receipts_exchange(daemon);
    declare_delayed_exchange(channel, exchange.text, "fanout");
    declare_binding(channel, name_receipts_queue(daemon).text, exchange.text, "");
}

static void on_close(void *owner, const struct closure *closure)
{
    forget_probes(owner);
    complain(owner, closure);
}

static void on_down(void *owner, const struct closure *closure, bool was_up)
{
    (void)was_up;
    struct node *node = owner;
    /* A broker that objects to something is at least running. */
    if (closure->code < AMQP_FRAME_ERROR)
        witness_doubt(node->witness);
    complain(node, closure);
}

static const struct channel_handlers probe_handlers = {
    .on_open = on_open, .on_ready = probe, .on_close = on_close};
static const struct link_handlers link_handlers = {.on_down = on_down};

static void connect_node(struct node *node, size_t index)
{
    struct engine *engine = node->engine;
    if (node->link)
        return;
    node->link = link_new(engine->base, engine->config, (int)index, "feed", &link_handlers, node);
    node->witness = witness_new(engine, node->link);
}

static void stop_feeding(struct node *node)
{
    for (size_t i = 0; i < node->way_count; i++)
        outlet_free(node->ways[i].outlet);
    free(node->ways);
    node->ways = NULL;
    node->way_count = 0;
}

/* The receipts queue is bound afresh whenever the backstop may have made it anew. */
static void follow_backstop(struct node *node, int64_t listening_since_ms)
{
    if (node->listening_since_ms == listening_since_ms)
        return;
    node->listening_since_ms = listening_since_ms;
    channel_free(node->probes);
    node->probes = listening_since_ms ? channel_new(node->link, &probe_handlers, node) : NULL;
    forget_probes(node);
}

static void disconnect(struct node *node)
{
    if (!node->link)
        return;
    stop_feeding(node);
    follow_backstop(node, 0);
    witness_free(node->witness);
    link_free(node->link);
    node->link = NULL;
}

struct nodes *nodes_new(struct engine *engine)
{
    struct nodes *nodes = xcalloc(1, sizeof *nodes);
    nodes->engine = engine;
    nodes->count = engine->config->amqp.node_count;
    for (size_t i = 0; i < nodes->count; i++) {
        struct node_metrics *metrics = &engine->metrics->nodes[i];
        *metrics = (struct node_metrics){0};
        snprintf(metrics->label, sizeof metrics->label, "%s", engine->config->amqp.nodes[i].label);
        nodes->items[i] = (struct node){.engine = engine, .metrics = metrics};
        forget_probes(&nodes->items[i]);
    }
    return nodes;
}

void nodes_free(struct nodes *nodes)
{
    for (size_t i = 0; i < nodes->count; i++)
        disconnect(&nodes->items[i]);
    nodes->engine->metrics->node_count = 0;
    free(nodes);
}

static void add_way(struct node *node, size_t index, struct route *route)
{
    connect_node(node, index);
    if (node_outlet(node, route))
        return;
    node->ways = xreallocarray(node->ways, node->way_count + 1, sizeof *node->ways);
    node->ways[node->way_count++] = (struct way){route, outlet_new(route, node->link)};
}

void nodes_reconcile(struct nodes *nodes)
{
    struct engine *engine = nodes->engine;
    nodes->wanted = false;
    for (size_t r = 0; r < engine->route_count; r++) {
        struct route *route = engine->routes[r];
        if (!route->running || !route->config->plugin)
            continue;
        nodes->wanted = true;
        for (size_t i = 0; i < nodes->count; i++)
            add_way(&nodes->items[i], i, route);
    }
    engine->metrics->node_count = nodes->wanted ? nodes->count : 0;
    engine->metrics->plugin_capacity = engine->config->plugin.capacity;
}

void nodes_tick(struct nodes *nodes)
{
    struct engine *engine = nodes->engine;
    for (size_t i = 0; i < nodes->count && !engine->stopping; i++) {
        struct node *node = &nodes->items[i];
        bool idle = !nodes->wanted && !node_is_busy(node) && feed_is_quiet(engine->feed);
        follow_backstop(node, nodes->wanted ? backstop_listening_since_ms(engine->backstop) : 0);
        if (idle)
            stop_feeding(node);
        if (node->metrics->load > 0)
            connect_node(node, i);
        else if (idle)
            disconnect(node);
        if (!channel_is_ready(node->probes))
            continue;
        if (clock_monotonic_ms() - node->probed_ms >= PROBE_MS && link_has_room(node->link))
            probe(node);
        judge(node);
    }
}

bool nodes_are_wanted(const struct nodes *nodes)
{
    return nodes->wanted;
}

bool nodes_are_quiet(const struct nodes *nodes)
{
    for (size_t i = 0; i < nodes->count; i++)
        if (node_is_busy(&nodes->items[i]))
            return false;
    return true;
}

bool nodes_close(struct nodes *nodes)
{
    bool closed = true;
    for (size_t i = 0; i < nodes->count; i++)
        if (nodes->items[i].link)
            closed &= link_close(nodes->items[i].link);
    return closed;
}

int64_t nodes_list_doubted(const struct nodes *nodes, struct buffer *labels)
{
    int64_t latest_ms = 0;
    for (size_t i = 0; i < nodes->count; i++) {
        const struct node *node = &nodes->items[i];
        if (node->metrics->load == 0)
            continue;
        int64_t since_ms =
            node->link ? witness_doubt_since_ms(node->witness) : clock_monotonic_ms();
        if (since_ms)
            buffer_printf(labels, "%s ", node->metrics->label);
        latest_ms = MAX(latest_ms, since_ms);
    }
    return latest_ms;
}

void nodes_add_load(struct nodes *nodes, const char *label, int64_t change)
{
    for (size_t i = 0; i < nodes->count; i++)
        if (strcmp(nodes->items[i].metrics->label, label) == 0)
            nodes->items[i].metrics->load += change;
}

void nodes_probe_returned(struct nodes *nodes, struct receipt probe)
{
    for (size_t i = 0; i < nodes->count; i++) {
        struct node *node = &nodes->items[i];
        if (node->series != probe.id)
            continue;
        node->round_trip_ms = clock_monotonic_ms() - probe.fire_ms;
        node->unanswered_ms =
            probe.fire_ms < node->probed_ms ? MIN(probe.fire_ms + PROBE_MS, node->probed_ms) : 0;
        judge(node);
    }
}

struct node *nodes_choose(struct nodes *nodes)
{
    struct node *chosen = NULL;
    for (size_t i = 0; i < nodes->count; i++) {
        struct node *node = &nodes->items[i];
        if (node->metrics->healthy && (!chosen || node->metrics->load < chosen->metrics->load))
            chosen = node;
    }
    return chosen;
}

const char *node_label(const struct node *node)
{
    return node->metrics->label;
}

int64_t node_room(const struct node *node)
{
    return node->engine->config->plugin.capacity - node->metrics->load;
}

bool node_is_busy(const struct node *node)
{
    for (size_t i = 0; i < node->way_count; i++)
        if (outlet_is_busy(node->ways[i].outlet))
            return true;
    return node->link && !witness_is_quiet(node->witness);
}

struct outlet *node_outlet(const struct node *node, const struct route *route)
{
    for (size_t i = 0; i < node->way_count; i++)
        if (node->ways[i].route == route)
            return node->ways[i].outlet;
    return NULL;
}

void node_finish(struct node *node)
{
    for (size_t i = 0; i < node->way_count; i++)
        outlet_finish(node->ways[i].outlet);
}
