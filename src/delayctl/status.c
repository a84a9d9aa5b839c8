/* status: gathers one JSON document from the store, the broker and the daemon's last report, and
 * prints either that or a table of it. Only the store has to answer. */
#include "core/names.h"
#include "delayctl/command.h"
#include "delayctl/grid.h"
#include "delayctl/health.h"

static const char *const state_names[] = {"configured", "removed", "retired"};
static const char *const places[] = {"intake", "outbox", "tiers", "store", "plugin", "failed"};

static const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int64_t number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* Null if the broker does not say; the first such cause goes into `status`. */
static json_t *intake_length(struct command *command, const char *route, json_t *status)
{
    struct broker *broker = &command->broker;
    if (broker_find_queue(broker, name_intake_queue(command->config->name, route).text) ||
        broker_said(broker, AMQP_NOT_FOUND))
        return json_integer(broker->queue_length);
    if (!text_in(status, "broker_error"))
        json_object_set_new(status, "broker_error", health_text(broker->closure.why.text));
    return json_null();
}

static void add_route(struct command *command, const struct admin_route *route,
                      const struct admin_daemon *daemon, json_t *status)
{
    const struct headcount *counts = &route->counts;
    if (!route->name) {
        json_object_set_new(status, "failed_without_route", json_integer(counts->failed));
        return;
    }
    if (route->state == ADMIN_ROUTE_RETIRED && admin_pending(counts) + counts->failed == 0)
        return;
    json_t *held =
        json_pack("{so sI sI sI sI sI}", "intake", intake_length(command, route->name, status),
                  "outbox", (json_int_t)counts->outbox, "tiers", (json_int_t)counts->tiers, "store",
                  (json_int_t)counts->store, "plugin", (json_int_t)counts->plugin, "failed",
                  (json_int_t)counts->failed);
    json_t *entry = json_pack("{ss sb ss? sI so}", "state", state_names[route->state], "paused",
                              route->paused, "waiting", health_wait(route, daemon),
                              "oldest_overdue_ms", (json_int_t)route->overdue_ms, "held", held);
    json_object_set_new(json_object_get(status, "routes"), route->name, allocated(entry));
}

static json_t *describe_daemon(const struct admin_daemon *daemon)
{
    static const char *const reported[] = {"host",       "pid",         "version",
                                           "started_ms", "connections", "reload_error"};
    json_t *entry = allocated(json_pack("{sb}", "active", daemon->active));
    if (!daemon->report)
        return entry;
    json_object_set_new(entry, "report_age_ms", json_integer(daemon->report_age_ms));
    for (size_t i = 0; i < COUNT_OF(reported); i++)
        json_object_set(entry, reported[i], json_object_get(daemon->report, reported[i]));
    return entry;
}

/* Loads are counted in the store, and only a running daemon knows the rest. Takes `loads`. */
static json_t *describe_nodes(json_t *loads, const struct admin_daemon *daemon)
{
    json_t *reported = daemon->active ? json_object_get(daemon->report, "nodes") : NULL;
    json_t *nodes = allocated(reported ? json_deep_copy(reported) : json_array());
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);
        json_object_set_new(node, "load", json_integer(number_in(loads, text_in(node, "node"))));
        json_object_del(loads, text_in(node, "node"));
    }
    for (void *at = json_object_iter(loads); at; at = json_object_iter_next(loads, at))
        json_array_append_new(nodes,
                              json_pack("{ss sO sn sn}", "node", json_object_iter_key(at), "load",
                                        json_object_iter_value(at), "lag_ms", "healthy"));
    json_decref(loads);
    return nodes;
}

static void print_daemon(const json_t *status, int64_t now_ms)
{
    const json_t *daemon = json_object_get(status, "daemon");
    const char *host = text_in(daemon, "host");
    int64_t age_ms = number_in(daemon, "report_age_ms");
    int pid = (int)number_in(daemon, "pid");
    if (!json_is_true(json_object_get(daemon, "active"))) {
        printf("NO DAEMON IS ACTIVE.");
        if (host)
            printf(" The last, pid %d on %s, reported %s ago.", pid, host,
                   display_span(age_ms).text);
        printf("\n");
    } else if (!host) {
        printf("A daemon is active, and has not reported yet.\n");
    } else {
        printf("Active: delayd %s, pid %d on %s, started %s.\n", text_in(daemon, "version"), pid,
               host, display_relative(number_in(daemon, "started_ms"), now_ms).text);
        if (age_ms > HEALTH_SILENCE_MS)
            printf("IT HAS NOT REPORTED FOR %s.\n", display_span(age_ms).text);
        if (text_in(daemon, "reload_error"))
            printf("Its last reload failed: %s\n", text_in(daemon, "reload_error"));
    }
    if (text_in(status, "broker_error"))
        printf("The broker did not give the intakes' lengths: %s\n",
               text_in(status, "broker_error"));
}

static void print_routes(json_t *routes)
{
    struct grid grid = {.titles = {"ROUTE", ">INTAKE", ">OUTBOX", ">TIERS", ">STORE", ">PLUGIN",
                                   ">FAILED", ">OVERDUE", "WAITING"}};
    for (void *at = json_object_iter(routes); at; at = json_object_iter_next(routes, at)) {
        const json_t *route = json_object_iter_value(at);
        int64_t overdue_ms = number_in(route, "oldest_overdue_ms");
        grid_add(&grid, json_object_iter_key(at));
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            const json_t *count = json_object_get(json_object_get(route, "held"), places[i]);
            grid_add(&grid,
                     json_is_null(count) ? "?" : display_count(json_integer_value(count)).text);
        }
        grid_add(&grid, overdue_ms ? display_span(overdue_ms).text : "-");
        grid_add(&grid, text_in(route, "waiting") ? text_in(route, "waiting") : "-");
    }
    printf("\n%s", grid.count ? "" : "There are no routes.\n");
    grid_print(&grid);
}

static void print_nodes(const json_t *status)
{
    const json_t *nodes = json_object_get(status, "nodes");
    struct grid grid = {.titles = {"PLUGIN ON", ">LOAD", ">CAPACITY", ">LAG", "FED"}};
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const json_t *healthy = json_object_get(node, "healthy");
        grid_add(&grid, text_in(node, "node"));
        grid_add(&grid, display_count(number_in(node, "load")).text);
        grid_add(&grid, display_count(number_in(status, "plugin_capacity")).text);
        grid_add(&grid, json_is_null(healthy) ? "?" : display_span(number_in(node, "lag_ms")).text);
        grid_add(&grid, json_is_true(healthy) ? "yes" : "no");
    }
    printf("%s", grid.count ? "\n" : "");
    grid_print(&grid);
}

/* Each kind of wait is explained once, however many routes share it. */
static void print_advice(const json_t *status)
{
    json_t *routes = json_object_get(status, "routes");
    json_t *explained = allocated(json_object());
    int64_t homeless = number_in(status, "failed_without_route");
    int64_t failed = homeless;
    for (void *at = json_object_iter(routes); at; at = json_object_iter_next(routes, at)) {
        const char *wait = text_in(json_object_iter_value(at), "waiting");
        failed += number_in(json_object_get(json_object_iter_value(at), "held"), "failed");
        if (!wait || json_object_get(explained, wait))
            continue;
        printf("%s%s: %s\n", json_object_size(explained) ? "" : "\n", wait, health_remedy(wait));
        json_object_set_new(explained, wait, json_true());
    }
    if (failed)
        printf("%sfailed: %s\n", json_object_size(explained) ? "" : "\n", HEALTH_FAILED_REMEDY);
    if (homeless)
        printf("%s failed with no known route.\n", display_many(homeless, "more message").text);
    json_decref(explained);
}

bool status_run(struct command *command, struct error *error)
{
    struct admin *admin = &command->admin;
    struct admin_daemon daemon = {0};
    json_t *loads = NULL;
    if (!admin_count_routes(admin, command->chosen, command->chosen_count, command->now_ms,
                            error) ||
        !(loads = admin_plugin_loads(admin, error)) || !admin_read_daemon(admin, &daemon, error)) {
        json_decref(loads);
        return false;
    }
    const json_t *capacity =
        daemon.active ? json_object_get(daemon.report, "plugin_capacity") : NULL;
    json_t *status = allocated(
        json_pack("{so sn s{} si sI so}", "daemon", describe_daemon(&daemon), "broker_error",
                  "routes", "failed_without_route", 0, "plugin_capacity",
                  capacity ? json_integer_value(capacity) : command->config->plugin.capacity,
                  "nodes", describe_nodes(loads, &daemon)));
    /* If this fails, so does each question to the broker, with the same cause. */
    broker_open(&command->broker, command->config, ANY_NODE);
    for (size_t i = 0; i < command->chosen_count; i++)
        add_route(command, &command->chosen[i], &daemon, status);
    json_decref(daemon.report);
    if (command->json) {
        display_json(status);
        return true;
    }
    print_daemon(status, command->now_ms);
    print_routes(json_object_get(status, "routes"));
    print_nodes(status);
    print_advice(status);
    json_decref(status);
    return true;
}
