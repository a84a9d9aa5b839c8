#include "runtime/metrics.h"

#include <limits.h>
#include <unistd.h>

#include "runtime/escape.h"

/* Upper bounds. The last bucket has none. */
static const int64_t lateness_bounds_ms[LATENESS_BUCKETS - 1] = {
    1, 2, 5, 10, 20, 50, 100, 250, 500, 1000, 5000, 15000, 60000, 300000, 3600000};

static const char *const role_names[] = {
    [ROLE_CONNECTING] = "connecting",
    [ROLE_STANDBY] = "standby",
    [ROLE_ACTIVE] = "active",
    [ROLE_STOPPING] = "stopping",
};

static const char *const holder_names[HOLDER_COUNT] = {
    [HOLDER_INTAKE] = "intake", [HOLDER_OUTBOX] = "outbox", [HOLDER_TIERS] = "tiers",
    [HOLDER_STORE] = "store",   [HOLDER_PLUGIN] = "plugin", [HOLDER_FAILED] = "failed",
};

static const char *const wait_names[WAIT_COUNT] = {
    [WAIT_NONE] = "none",
    [WAIT_REMOVED] = "removed",
    [WAIT_PAUSED] = "paused",
    [WAIT_BROKER_AWAY] = "broker away",
    [WAIT_BROKER_BLOCKED] = "broker blocked",
    [WAIT_TARGET_MISSING] = "target missing",
    [WAIT_TARGET_REFUSED] = "target refused",
    [WAIT_RATE] = "rate",
    [WAIT_INTAKE_BEHIND] = "intake behind",
    [WAIT_STORE] = "store",
    [WAIT_CONFIRMS] = "confirms",
};

/* Each is `name` in /status and delayd_<name>_total in /metrics. */
static const struct route_counter {
    const char *name;
    size_t offset;
    const char *help;
} route_counters[] = {
    {"received", offsetof(struct route_metrics, received), "Messages taken in."},
    {"delivered", offsetof(struct route_metrics, delivered), "Messages sent by local timers."},
    {"fed", offsetof(struct route_metrics, fed), "Messages handed to the plugin."},
    {"backstopped", offsetof(struct route_metrics, backstopped),
     "Messages taken back from the plugin because no receipt came."},
    {"retried", offsetof(struct route_metrics, retried), "Deliveries that will be tried again."},
    {"failed", offsetof(struct route_metrics, failed), "Messages moved to the failed list."},
    {"dropped", offsetof(struct route_metrics, dropped), "Unroutable messages dropped on request."},
    {"withdrawn", offsetof(struct route_metrics, withdrawn),
     "Messages cancelled, finished or replaced by another message."},
};

void metrics_free(struct metrics *metrics)
{
    while (metrics->routes)
        metrics_forget_route(metrics, metrics->routes);
}

struct route_metrics *metrics_route(struct metrics *metrics, const char *name)
{
    struct route_metrics **link = &metrics->routes;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = xcalloc(1, sizeof **link);
        (*link)->name = xstrdup(name);
    }
    return *link;
}

void metrics_forget_route(struct metrics *metrics, struct route_metrics *route)
{
    struct route_metrics **link = &metrics->routes;
    while (*link != route)
        link = &(*link)->next;
    *link = route->next;
    free(route->name);
    free(route);
}

void metrics_observe_lateness(struct route_metrics *route, int64_t lateness_us)
{
    size_t bucket = 0;
    while (bucket < COUNT_OF(lateness_bounds_ms) && lateness_us > lateness_bounds_ms[bucket] * 1000)
        bucket++;
    route->lateness_buckets[bucket]++;
    route->lateness_sum_us += lateness_us > 0 ? (uint64_t)lateness_us : 0;
}

const char *role_name(enum role role)
{
    return role_names[role];
}

const char *wait_name(enum wait wait)
{
    return wait_names[wait];
}

const char *metrics_unready(const struct metrics *metrics)
{
    if (metrics->role == ROLE_STANDBY)
        return NULL;
    if (metrics->role == ROLE_STOPPING)
        return "stopping";
    if (metrics->role == ROLE_CONNECTING)
        return "not connected to PostgreSQL";
    if (!metrics->publisher_connected)
        return "not connected to RabbitMQ";
    if (!metrics->consumer_connected)
        return "not consuming every intake";
    return metrics->store_failing ? "PostgreSQL refuses a statement" : NULL;
}

static uint64_t counter_value(const struct route_metrics *route, size_t counter)
{
    return *(const uint64_t *)((const char *)route + route_counters[counter].offset);
}

/* The Prometheus text format. Label values need no escaping: the configuration allows no quote or
 * backslash in a route's name or a host. */

struct page {
    struct buffer *out;
    const char *family; /* the one that samples are being added to */
};

static double seconds(int64_t duration_ms)
{
    return (double)duration_ms / 1000;
}

static void family(struct page *page, const char *name, const char *type, const char *help)
{
    page->family = name;
    buffer_printf(page->out, "# HELP delayd_%s %s\n# TYPE delayd_%s %s\n", name, help, name, type);
}

static void single(struct page *page, const char *name, const char *type, double value,
                   const char *help)
{
    family(page, name, type, help);
    buffer_printf(page->out, "delayd_%s %.15g\n", name, value);
}

static void sample(struct page *page, const char *label, const char *text, double value)
{
    buffer_printf(page->out, "delayd_%s{%s=\"%s\"} %.15g\n", page->family, label, text, value);
}

static void route_sample(struct page *page, const struct route_metrics *route, const char *label,
                         const char *text, double value)
{
    buffer_printf(page->out, "delayd_%s{route=\"%s\",%s=\"%s\"} %.15g\n", page->family, route->name,
                  label, text, value);
}

static void render_daemon(struct page *page, const struct metrics *metrics)
{
    family(page, "build_info", "gauge", "Always 1, with the version as a label.");
    sample(page, "version", DELAYD_VERSION, 1);
    family(page, "role", "gauge", "1 for the role that this daemon has.");
    for (size_t role = 0; role < COUNT_OF(role_names); role++)
        sample(page, "role", role_names[role], metrics->role == role);
    single(page, "ready", "gauge", !metrics_unready(metrics), "1 if /readyz answers 200.");
    single(page, "start_time_seconds", "gauge", seconds(metrics->started_ms),
           "When the daemon started, since the epoch.");
    single(page, "scans_total", "counter", (double)metrics->scans, "Scans of the store.");
    single(page, "loop_stalls_total", "counter", (double)metrics->loop_stalls,
           "Times that the event loop was held up.");
    single(page, "loop_longest_stall_seconds", "gauge", seconds(metrics->longest_stall_ms),
           "The longest that the event loop was held up.");
    single(page, "reloads_total", "counter", (double)metrics->reloads,
           "Reloads of the configuration.");
    single(page, "reload_failed", "gauge", metrics->reload_failed,
           "1 if the last reload was refused.");
}

static void render_connections(struct page *page, const struct metrics *metrics)
{
    family(page, "connected", "gauge", "1 for each connection that is up.");
    sample(page, "connection", "consumer", metrics->consumer_connected);
    sample(page, "connection", "publisher", metrics->publisher_connected);
    sample(page, "connection", "store", metrics->role != ROLE_CONNECTING);
    family(page, "disconnects_total", "counter", "Connections lost.");
    sample(page, "server", "broker", (double)metrics->broker_disconnects);
    sample(page, "server", "store", (double)metrics->store_disconnects);
    single(page, "broker_blocked", "gauge", metrics->publisher_blocked,
           "1 while a broker alarm stops publishing.");
    single(page, "store_failing", "gauge", metrics->store_failing,
           "1 while PostgreSQL keeps refusing a statement.");
}

static void render_nodes(struct page *page, const struct metrics *metrics)
{
    const struct node_metrics *end = metrics->nodes + metrics->node_count;
    single(page, "plugin_capacity", "gauge", (double)metrics->plugin_capacity,
           "The most messages that the plugin is given on one node.");
    family(page, "plugin_load", "gauge", "Messages in the plugin on a node.");
    for (const struct node_metrics *node = metrics->nodes; node < end; node++)
        sample(page, "node", node->label, (double)node->load);
    family(page, "plugin_lag_seconds", "gauge", "How late the plugin fires on a node.");
    for (const struct node_metrics *node = metrics->nodes; node < end; node++)
        sample(page, "node", node->label, seconds(node->lag_ms));
    family(page, "plugin_healthy", "gauge", "1 if a node may be fed.");
    for (const struct node_metrics *node = metrics->nodes; node < end; node++)
        sample(page, "node", node->label, node->healthy);
}

static void render_route_gauges(struct page *page, const struct route_metrics *routes)
{
    const struct route_metrics *route;
    family(page, "messages", "gauge", "Messages held in each place.");
    for (route = routes; route; route = route->next) {
        for (size_t holder = 0; holder < HOLDER_COUNT; holder++)
            route_sample(page, route, "place", holder_names[holder], (double)route->held[holder]);
    }
    family(page, "oldest_overdue_seconds", "gauge", "How long ago the oldest unsent was due.");
    for (route = routes; route; route = route->next)
        sample(page, "route", route->name, seconds(route->oldest_overdue_ms));
    family(page, "intake_behind_seconds", "gauge", "How far behind the intake is being read.");
    for (route = routes; route; route = route->next)
        sample(page, "route", route->name, seconds(route->intake_behind_ms));
    family(page, "sprint_bytes", "gauge", "Memory held for local timers.");
    for (route = routes; route; route = route->next)
        sample(page, "route", route->name, (double)route->sprint_bytes);
    family(page, "waiting", "gauge", "1 for the reason why due messages are not leaving.");
    for (route = routes; route; route = route->next)
        route_sample(page, route, "reason", wait_names[route->wait], route->wait != WAIT_NONE);
}

static void render_route_counters(struct page *page, const struct route_metrics *routes)
{
    for (size_t i = 0; i < COUNT_OF(route_counters); i++) {
        char *name = xasprintf("%s_total", route_counters[i].name);
        family(page, name, "counter", route_counters[i].help);
        for (const struct route_metrics *route = routes; route; route = route->next)
            sample(page, "route", route->name, (double)counter_value(route, i));
        free(name);
    }
}

static void render_lateness(struct page *page, const struct route_metrics *routes)
{
    char bounds[LATENESS_BUCKETS][16] = {[LATENESS_BUCKETS - 1] = "+Inf"};
    for (size_t i = 0; i < COUNT_OF(lateness_bounds_ms); i++)
        snprintf(bounds[i], sizeof bounds[i], "%g", seconds(lateness_bounds_ms[i]));

    family(page, "lateness_seconds", "histogram", "How long after its due time a message left.");
    for (const struct route_metrics *route = routes; route; route = route->next) {
        uint64_t count = 0;
        page->family = "lateness_seconds_bucket";
        for (size_t i = 0; i < LATENESS_BUCKETS; i++) {
            count += route->lateness_buckets[i];
            route_sample(page, route, "le", bounds[i], (double)count);
        }
        page->family = "lateness_seconds_sum";
        sample(page, "route", route->name, (double)route->lateness_sum_us / 1e6);
        page->family = "lateness_seconds_count";
        sample(page, "route", route->name, (double)count);
    }
}

void metrics_render(const struct metrics *metrics, struct buffer *out)
{
    struct page page = {.out = out};
    render_daemon(&page, metrics);
    render_connections(&page, metrics);
    render_nodes(&page, metrics);
    render_route_gauges(&page, metrics->routes);
    render_route_counters(&page, metrics->routes);
    render_lateness(&page, metrics->routes);
}

/* The status document. */

static json_t *text_or_null(const char *text)
{
    if (!text)
        return json_null();
    char *escaped = escape_text(text);
    json_t *string = allocated(json_string(escaped));
    free(escaped);
    return string;
}

static json_t *route_status(const struct route_metrics *route)
{
    json_t *held = allocated(json_object());
    for (size_t holder = 0; holder < HOLDER_COUNT; holder++)
        json_object_set_new(held, holder_names[holder], json_integer(route->held[holder]));
    json_t *status = allocated(json_pack(
        "{ss? sI sI sI so}", "waiting", route->wait == WAIT_NONE ? NULL : wait_names[route->wait],
        "oldest_overdue_ms", (json_int_t)route->oldest_overdue_ms, "intake_behind_ms",
        (json_int_t)route->intake_behind_ms, "sprint_bytes", (json_int_t)route->sprint_bytes,
        "held", held));
    for (size_t i = 0; i < COUNT_OF(route_counters); i++)
        json_object_set_new(status, route_counters[i].name,
                            json_integer((json_int_t)counter_value(route, i)));
    return status;
}

static json_t *nodes_status(const struct metrics *metrics)
{
    json_t *nodes = allocated(json_array());
    for (size_t i = 0; i < metrics->node_count; i++) {
        const struct node_metrics *node = &metrics->nodes[i];
        json_array_append_new(nodes, json_pack("{ss sI sI sb}", "node", node->label, "load",
                                               (json_int_t)node->load, "lag_ms",
                                               (json_int_t)node->lag_ms, "healthy", node->healthy));
    }
    return nodes;
}

static json_t *connections_status(const struct metrics *metrics)
{
    return json_pack("{sb sb sb sb sb}", "consumer", metrics->consumer_connected, "publisher",
                     metrics->publisher_connected, "publisher_blocked", metrics->publisher_blocked,
                     "store", metrics->role != ROLE_CONNECTING, "store_failing",
                     metrics->store_failing);
}

json_t *metrics_status(const struct metrics *metrics)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    json_t *routes = allocated(json_object());
    for (const struct route_metrics *route = metrics->routes; route; route = route->next)
        json_object_set_new(routes, route->name, route_status(route));

    json_t *status = allocated(json_object());
    json_object_set_new(status, "role", json_string(role_names[metrics->role]));
    json_object_set_new(status, "ready", json_boolean(!metrics_unready(metrics)));
    json_object_set_new(status, "host", text_or_null(host));
    json_object_set_new(status, "pid", json_integer(getpid()));
    json_object_set_new(status, "version", json_string(DELAYD_VERSION));
    json_object_set_new(status, "started_ms", json_integer(metrics->started_ms));
    json_object_set_new(status, "connections", connections_status(metrics));
    json_object_set_new(status, "reloads", json_integer((json_int_t)metrics->reloads));
    json_object_set_new(status, "reload_error",
                        text_or_null(metrics->reload_failed ? metrics->reload_error.text : NULL));
    json_object_set_new(status, "plugin_capacity", json_integer(metrics->plugin_capacity));
    json_object_set_new(status, "nodes", nodes_status(metrics));
    json_object_set_new(status, "routes", routes);
    return status;
}
