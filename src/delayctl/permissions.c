/* permissions: the least rights on both servers for each role. It reads only the file. */
#include "delayctl/command.h"
#include "store/admin_server.h"

enum right {
    RIGHT_CONFIGURE,
    RIGHT_WRITE,
    RIGHT_READ,
    RIGHT_COUNT
};

enum broker_role {
    BROKER_NONE,
    BROKER_DAEMON,
    BROKER_PRODUCER,
    BROKER_ONLOOKER
};

static const struct role {
    const char *name;
    const char *purpose;
    enum broker_role broker;
    enum admin_role store;
} roles[] = {
    {"daemon", "delayd, and delayctl in full", BROKER_DAEMON, ADMIN_ROLE_OWNER},
    {"producer", "publishes to intakes", BROKER_PRODUCER, ADMIN_ROLE_NONE},
    {"application", "calls the SQL functions; grant this once the schema exists", BROKER_NONE,
     ADMIN_ROLE_APPLICATION},
    {"reader", "the views, and delayctl status, forecast, list, show and failed list",
     BROKER_ONLOOKER, ADMIN_ROLE_READER},
};

/* Adds one alternative to a regular expression, unless it is there. */
static void allow(json_t *alternatives, const char *name, const char *ending)
{
    struct buffer pattern = {0};
    for (const uint8_t *at = (const uint8_t *)name; *at; at++) {
        if (*at < ' ' || *at > '~')
            buffer_printf(&pattern, "\\x%02x", *at);
        else
            buffer_printf(&pattern, "%s%c", strchr("\\^$.|?*+()[]{}", *at) ? "\\" : "", *at);
    }
    buffer_printf(&pattern, "%s", ending);
    json_object_set_new(alternatives, (const char *)pattern.data, json_true());
    buffer_free(&pattern);
}

static void allow_unless_own(json_t *alternatives, const char *daemon, const char *name)
{
    if (!bytes_start_with(bytes_of(name), daemon) || name[strlen(daemon)] != '.')
        allow(alternatives, name, "");
}

static void allow_daemon(json_t *alternatives, const char *daemon, const struct route_config *route,
                         enum right right)
{
    allow_unless_own(alternatives, daemon, route->intake);
    if (right == RIGHT_WRITE)
        allow_unless_own(alternatives, daemon,
                         route->target && *route->target ? route->target : "amq.default");
    if (right == RIGHT_CONFIGURE && route->target && (route->target_type || route->plugin))
        allow_unless_own(alternatives, daemon, route->target);
}

static json_t *pattern_for(const struct config *config, const struct route_config *only,
                           enum broker_role role, enum right right)
{
    json_t *alternatives = allocated(json_object());
    if (role == BROKER_DAEMON)
        allow(alternatives, config->name, "\\..*");
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route_config *route = &config->routes[i];
        if (role == BROKER_DAEMON)
            allow_daemon(alternatives, config->name, route, right);
        else if (role == BROKER_PRODUCER && right == RIGHT_WRITE && (!only || only == route))
            allow(alternatives, route->intake, "");
    }
    struct buffer pattern = {0};
    for (void *at = json_object_iter(alternatives); at;
         at = json_object_iter_next(alternatives, at))
        buffer_printf(&pattern, "%s%s", pattern.size ? "|" : "^(", json_object_iter_key(at));
    buffer_printf(&pattern, "%s", pattern.size ? ")$" : "^$");
    json_t *text = allocated(json_string((const char *)pattern.data));
    buffer_free(&pattern);
    json_decref(alternatives);
    return text;
}

/* NULL if a name is not UTF-8. */
static json_t *describe_role(const struct command *command, const struct role *role,
                             const struct route_config *only)
{
    const struct config *config = command->config;
    const char *chosen = command->options.texts[OPTION_LOGIN];
    char *login = chosen || role->broker == BROKER_DAEMON
                      ? xstrdup(chosen ? chosen : config->name)
                      : xasprintf("%s_%s", config->name, role->name);
    struct buffer sql = {0};
    admin_write_grants(&sql, role->store, config->name, login);
    json_t *entry =
        json_pack("{ss sn ss?}", "login", login, "broker", "sql", sql.size ? sql.data : NULL);
    if (role->broker != BROKER_NONE &&
        json_object_set_new(
            entry, "broker",
            json_pack("{ss so so so}", "vhost", config->amqp.nodes[0].vhost, "configure",
                      pattern_for(config, only, role->broker, RIGHT_CONFIGURE), "write",
                      pattern_for(config, only, role->broker, RIGHT_WRITE), "read",
                      pattern_for(config, only, role->broker, RIGHT_READ))) != 0) {
        json_decref(entry);
        entry = NULL;
    }
    buffer_free(&sql);
    free(login);
    return entry;
}

static void print_word(const json_t *object, const char *key)
{
    char *word = display_shell_word(json_string_value(json_object_get(object, key)));
    printf(" %s", word);
    free(word);
}

static void print_role(const struct role *role, const json_t *entry)
{
    const json_t *broker = json_object_get(entry, "broker");
    const char *sql = json_string_value(json_object_get(entry, "sql"));
    printf("# %s: %s\n", role->name, role->purpose);
    if (json_is_object(broker)) {
        printf("rabbitmqctl set_permissions -p");
        print_word(broker, "vhost");
        print_word(entry, "login");
        print_word(broker, "configure");
        print_word(broker, "write");
        print_word(broker, "read");
        printf("\n");
    }
    printf("%s", sql ? sql : "");
}

static bool check_arguments(const struct command *command, struct error *error)
{
    const char *wanted = command->arguments[0];
    const char *const *texts = command->options.texts;
    bool known = !wanted;
    for (size_t i = 0; !known && i < COUNT_OF(roles); i++)
        known = strcmp(roles[i].name, wanted) == 0;
    if (!known)
        return error_set(error, "a ROLE is daemon, producer, application or reader");
    if (texts[OPTION_LOGIN] && (!wanted || !*texts[OPTION_LOGIN]))
        return error_set(error, "--login needs a name, and a ROLE to give it");
    return !texts[OPTION_ROUTE] || (wanted && strcmp(wanted, "producer") == 0) ||
           error_set(error, "--route goes only with the producer role");
}

bool permissions_run(struct command *command, struct error *error)
{
    const char *wanted = command->arguments[0];
    const char *route = command->options.texts[OPTION_ROUTE];
    if (!check_arguments(command, error))
        return command_misused(command);
    const struct route_config *only =
        route ? command_configured_route(command, route, error) : NULL;
    if (route && !only)
        return false;
    json_t *all = allocated(json_object());
    bool described = true;
    for (const struct role *role = roles; described && role < roles + COUNT_OF(roles); role++) {
        if (wanted && strcmp(role->name, wanted) != 0)
            continue;
        described = json_object_set_new(all, role->name, describe_role(command, role, only)) == 0;
        if (described && !command->json) {
            printf("%s", json_object_size(all) > 1 ? "\n" : "");
            print_role(role, json_object_get(all, role->name));
        }
    }
    if (described && command->json)
        display_json(json_incref(all));
    json_decref(all);
    return described || error_set(error, "the login and the vhost must be UTF-8");
}
