/* A loaded configuration: its lifetime, printing it, and comparing two for a reload. */
#include "runtime/config.h"

#include "runtime/config_servers.h"
#include "runtime/config_table.h"

struct config *config_retain(struct config *config)
{
    config->references++;
    return config;
}

void config_release(struct config *config)
{
    if (!config || --config->references)
        return;
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        if (setting->section != SECTION_ROUTE)
            setting_clear(setting, config);
        for (size_t i = 0; setting->section == SECTION_ROUTE && i < config->route_count; i++)
            setting_clear(setting, &config->routes[i]);
    }
    for (size_t i = 0; i < config->route_count; i++)
        free(config->routes[i].name);
    for (size_t i = 0; i < config->amqp.node_count; i++)
        node_clear(&config->amqp.nodes[i]);
    free(config->postgres.password);
    free(config->routes);
    free(config);
}

static void print_section(enum section section, const void *owner, FILE *out)
{
    for (const struct setting *setting = settings; setting < settings + setting_count; setting++) {
        if (setting->section != section)
            continue;
        struct buffer value = {0};
        setting_format(setting, owner, &value);
        fprintf(out, "%s =%s%s\n", setting->key, value.size ? " " : "",
                (const char *)buffer_bytes(&value).data);
        buffer_free(&value);
    }
}

void config_print(const struct config *config, FILE *out)
{
    for (enum section section = SECTION_DELAYD; section < SECTION_ROUTE; section++) {
        fprintf(out, "%s[%s]\n", section == SECTION_DELAYD ? "" : "\n", section_names[section]);
        print_section(section, config, out);
    }
    for (size_t i = 0; i < config->route_count; i++) {
        fprintf(out, "\n[route %s]\n", config->routes[i].name);
        print_section(SECTION_ROUTE, &config->routes[i], out);
    }
}

const struct route_config *config_route(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->route_count; i++) {
        if (strcmp(config->routes[i].name, name) == 0)
            return &config->routes[i];
    }
    return NULL;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* Returns whether it had to be put back. */
static bool keep_text(char **next, const char *running)
{
    if (same_text(*next, running))
        return false;
    free(*next);
    *next = running ? xstrdup(running) : NULL;
    return true;
}

/* Default intakes are made of the name, so they must go back with it. */
static bool keep_name(struct config *next, const struct config *running)
{
    for (size_t i = 0; i < next->route_count; i++) {
        struct route_config *route = &next->routes[i];
        const struct route_config *before = config_route(running, route->name);
        char *derived = xasprintf("%s.%s", next->name, route->name);
        char *kept = xasprintf("%s.%s", running->name, route->name);
        if (same_text(route->intake, derived) && !(before && same_text(before->intake, derived)))
            keep_text(&route->intake, kept);
        free(derived);
        free(kept);
    }
    return keep_text(&next->name, running->name);
}

/* Hosts and logins that came with another vhost may not reach the running one, so they wait too. */
static bool keep_vhost(struct amqp_config *next, const struct amqp_config *running)
{
    if (same_text(next->nodes[0].vhost, running->nodes[0].vhost))
        return false;
    for (size_t i = 0; i < next->node_count; i++)
        node_clear(&next->nodes[i]);
    next->node_count = running->node_count;
    for (size_t i = 0; i < next->node_count; i++)
        next->nodes[i] = node_copy(&running->nodes[i]);
    keep_text(&next->ca_file, running->ca_file);
    keep_text(&next->cert_file, running->cert_file);
    keep_text(&next->key_file, running->key_file);
    return true;
}

bool config_keep_fixed(struct config *next, const struct config *running, struct error *error)
{
    bool name = keep_name(next, running);
    bool listen = keep_text(&next->listen, running->listen);
    bool vhost = keep_vhost(&next->amqp, &running->amqp);
    if (!name && !listen && !vhost)
        return true;
    error_format(error, "%s%s%s", name ? ", name" : "", listen ? ", listen" : "",
                 vhost ? ", the vhost" : "");
    return error_set(error, "a restart is needed to change %s", error->text + strlen(", "));
}

static bool same_node(const struct node_config *a, const struct node_config *b)
{
    return same_text(a->label, b->label) && a->tls == b->tls && a->names_user == b->names_user &&
           same_text(a->user, b->user) && same_text(a->password, b->password) &&
           same_text(a->vhost, b->vhost);
}

bool config_same_servers(const struct config *a, const struct config *b)
{
    if (a->amqp.node_count != b->amqp.node_count)
        return false;
    for (size_t i = 0; i < a->amqp.node_count; i++) {
        if (!same_node(&a->amqp.nodes[i], &b->amqp.nodes[i]))
            return false;
    }
    return same_text(a->amqp.ca_file, b->amqp.ca_file) &&
           same_text(a->amqp.cert_file, b->amqp.cert_file) &&
           same_text(a->amqp.key_file, b->amqp.key_file) &&
           same_text(a->postgres.url, b->postgres.url) &&
           same_text(a->postgres.password, b->postgres.password);
}
