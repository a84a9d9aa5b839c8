#include "runtime/config_check.h"

#include <errno.h>
#include <unistd.h>

#include "core/units.h"
#include "runtime/config_ini.h"
#include "runtime/config_servers.h"
#include "runtime/config_table.h"

#define MAX_PASSWORD_BYTES (16 * KILOBYTE) /* room for a signed token */

/* Refuses the setting held in `member`, in a function that has `field` and `error`. */
#define blame(member, ...) (*field = &(member), error_set(error, __VA_ARGS__))

static int compare_durations(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static bool complete_daemon(struct config *config, const void **field, struct error *error)
{
    if (strcmp(config->name, "amq") == 0 || bytes_start_with(bytes_of(config->name), "pg_"))
        return blame(config->name, "RabbitMQ reserves amq, and PostgreSQL what starts with pg_");
    struct durations *tiers = &config->tiers;
    qsort(tiers->ms, tiers->count, sizeof tiers->ms[0], compare_durations);
    for (size_t i = 1; i < tiers->count; i++) {
        if (tiers->ms[i] == tiers->ms[i - 1])
            return blame(config->tiers, "%s is there twice", duration_format(tiers->ms[i]).text);
    }
    return true;
}

static bool complete_paths(struct config *config, const char *directory, const void **field,
                           struct error *error)
{
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        char **path = setting_field(setting, config);
        if (setting->kind != KIND_PATH || !*path)
            continue;
        if (**path != '/') {
            char *relative = *path;
            *path = xasprintf("%s/%s", directory, relative);
            free(relative);
        }
        if (access(*path, R_OK) != 0)
            return blame(*path, "cannot read %s: %s", *path, strerror(errno));
    }
    return true;
}

/* The line ending is not part of the password; spaces are. */
static bool read_password(char *const *path, char **password, const void **field,
                          struct error *error)
{
    if (!*path)
        return true;
    *field = path;
    char *text = text_file_read(*path, MAX_PASSWORD_BYTES, error);
    if (!text)
        return false;
    free(*password);
    *password = text;
    size_t size = strcspn(text, "\r\n");
    if (!size || bytes_trim(bytes_of(text + size)).size)
        return error_set(error, "%s must hold the password alone, on one line", *path);
    text[size] = '\0';
    return true;
}

static bool add_node(struct amqp_config *amqp, const char *url, struct error *error)
{
    struct node_config *node = &amqp->nodes[amqp->node_count];
    if (!amqp_url_parse(url, node, error))
        return false;
    amqp->node_count++;
    if (strcmp(node->vhost, amqp->nodes[0].vhost) != 0)
        return error_set(error, "names another vhost than the first: one daemon serves one vhost");
    for (const struct node_config *other = amqp->nodes; other < node; other++) {
        if (strcmp(other->label, node->label) == 0)
            return error_set(error, "names %s again: give each node once", node->label);
    }
    if (!node->tls && (amqp->ca_file || amqp->cert_file))
        return error_set(error, "is not amqps://, so ca_file and cert_file would be ignored");
    return true;
}

static bool complete_amqp(struct amqp_config *amqp, const void **field, struct error *error)
{
    if (amqp->cert_file && !amqp->key_file)
        return blame(amqp->cert_file, "needs key_file");
    if (amqp->key_file && !amqp->cert_file)
        return blame(amqp->key_file, "needs cert_file");
    if (!amqp->urls.count || amqp->urls.count > MAX_NODES)
        return blame(amqp->urls, "needs 1 to %d URLs", MAX_NODES);
    for (size_t i = 0; i < amqp->urls.count; i++) {
        if (!add_node(amqp, amqp->urls.items[i], error))
            return blame(amqp->urls, "URL %zu %s", i + 1, error->text);
        if (!read_password(&amqp->password_file, &amqp->nodes[i].password, field, error))
            return false;
    }
    return true;
}

static bool complete_postgres(struct postgres_config *postgres, const void **field,
                              struct error *error)
{
    *field = &postgres->url;
    return postgres_url_check(postgres->url, error) &&
           read_password(&postgres->password_file, &postgres->password, field, error);
}

static bool check_combinations(const struct route_config *route, const void **field,
                               struct error *error)
{
    static const char with_plugin[] = "cannot go with plugin = yes, where the plugin delivers";
    static const char with_return[] = "cannot go with return_to, which takes the place of a target";
    bool returns = route->return_to.count > 0;
    const struct {
        bool broken;
        const void *field;
        const char *text;
    } rules[] = {
        {!route->target && !returns, &route->target, "a route needs target or return_to"},
        {route->plugin && route->rate, &route->rate, with_plugin},
        {route->plugin && route->max_lateness_ms, &route->max_lateness_ms, with_plugin},
        {route->plugin && route->merge, &route->merge, with_plugin},
        {route->plugin && route->lane_slot_ms, &route->lane_slot_ms, with_plugin},
        {route->plugin && returns, &route->return_to, with_plugin},
        {returns && route->target, &route->target, with_return},
        {returns && route->target_type, &route->target_type, with_return},
        {returns && route->merge, &route->merge, with_return},
        {returns && !route->backoff.count, &route->return_to, "needs backoff"},
        {route->merge_window_ms && !route->merge, &route->merge_window_ms, "needs merge"},
        {route->lane_slot_ms && !route->use_tiers, &route->lane_slot_ms,
         "cannot go with use_tiers = no, which keeps every message in PostgreSQL"},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i].broken) {
            *field = rules[i].field;
            return error_set(error, "%s", rules[i].text);
        }
    }
    return true;
}

static bool is_own(const struct config *config, const char *exchange)
{
    return exchange && bytes_start_with(bytes_of(exchange), config->name) &&
           bytes_start_with(bytes_of(exchange + strlen(config->name)), ".own.");
}

static const struct route_config *route_with_intake(const struct config *config, const char *name)
{
    for (size_t i = 0; name && i < config->route_count; i++) {
        if (strcmp(config->routes[i].intake, name) == 0)
            return &config->routes[i];
    }
    return NULL;
}

/* One route may deliver into another's intake, as long as the chain ends. */
static bool comes_back(const struct config *config, const struct route_config *route)
{
    const struct route_config *next = route;
    for (size_t hops = 0; next && hops < config->route_count; hops++) {
        next = route_with_intake(config, next->target);
        if (next == route)
            return true;
    }
    return false;
}

static bool check_exchanges(const struct config *config, const struct route_config *route,
                            const void **field, struct error *error)
{
    const struct route_config *first = route_with_intake(config, route->intake);
    if (first != route)
        return blame(route->intake, "%s is already the intake of route %s", route->intake,
                     first->name);
    if (bytes_start_with(bytes_of(route->intake), "amq."))
        return blame(route->intake, "names that start with amq. belong to the broker");
    if (is_own(config, route->intake))
        return blame(route->intake, "names that start with %s.own. are reserved", config->name);
    if (is_own(config, route->target))
        return blame(route->target, "names that start with %s.own. are reserved", config->name);
    if (comes_back(config, route))
        return blame(route->target, "%s leads back to this route's intake: messages would circle",
                     route->target);
    return true;
}

static bool check_routes(const struct config *config, const void **field, struct error *error)
{
    for (size_t i = 0; i < config->route_count; i++) {
        if (!check_combinations(&config->routes[i], field, error) ||
            !check_exchanges(config, &config->routes[i], field, error))
            return false;
    }
    return true;
}

bool config_complete(struct config *config, const char *directory, const void **field,
                     struct error *error)
{
    for (size_t i = 0; i < config->route_count; i++) {
        struct route_config *route = &config->routes[i];
        if (!route->intake)
            route->intake = xasprintf("%s.%s", config->name, route->name);
    }
    return complete_daemon(config, field, error) &&
           complete_paths(config, directory, field, error) &&
           complete_amqp(&config->amqp, field, error) &&
           complete_postgres(&config->postgres, field, error) && check_routes(config, field, error);
}
