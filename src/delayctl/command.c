#include "delayctl/command.h"

#include <errno.h>
#include <strings.h>
#include <sysexits.h>

bool command_open_store(struct command *command, struct error *error)
{
    const char *name = command->options.texts[OPTION_ROUTE];
    if (!admin_connect(&command->admin, command->config, error) ||
        !admin_check_schema(&command->admin, command->config, error) ||
        !admin_load_routes(&command->admin, &command->routes, error))
        return false;
    command->chosen = name ? command_stored_route(command, name, error) : command->routes.items;
    command->chosen_count = name ? 1 : command->routes.count;
    return command->chosen != NULL;
}

static const struct route_config *find_configured(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->route_count; i++)
        if (strcasecmp(config->routes[i].name, name) == 0)
            return &config->routes[i];
    return NULL;
}

static void refuse_route(const struct config *config, const char *name, struct error *error)
{
    error_format(error, "unknown route \"%s\"; the file has%s",
                 bytes_printable(bytes_of(name)).text, config->route_count ? "" : " none");
    for (size_t i = 0; i < config->route_count; i++)
        error_format(error, "%s%s %s", error->text, i ? "," : "", config->routes[i].name);
}

struct admin_route *command_stored_route(const struct command *command, const char *name,
                                         struct error *error)
{
    struct admin_route *route = admin_find_route(&command->routes, bytes_of(name));
    if (!route && find_configured(command->config, name))
        error_format(error, "route %s is new: reload delayd, or run delayctl migrate", name);
    else if (!route)
        refuse_route(command->config, name, error);
    return route;
}

const struct route_config *command_configured_route(const struct command *command, const char *name,
                                                    struct error *error)
{
    const struct route_config *route = find_configured(command->config, name);
    if (!route)
        refuse_route(command->config, name, error);
    return route;
}

bool command_misused(struct command *command)
{
    command->failure_status = EX_USAGE;
    return false;
}

struct admin_selection command_selection(const struct command *command,
                                         const struct admin_route *route, enum admin_place place)
{
    return (struct admin_selection){.place = place,
                                    .route = route->id,
                                    .filter = command->options.filter,
                                    .reason = command->options.texts[OPTION_REASON]};
}

bool command_count(struct command *command, struct admin_selection selection, int64_t *count,
                   struct error *error)
{
    for (size_t i = 0; i < command->chosen_count; i++) {
        selection.route = command->chosen[i].id;
        if (!admin_count(&command->admin, &selection, count, error))
            return false;
    }
    return true;
}

FILE *command_open_input(const char *path, struct error *error)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!file)
        error_format(error, "cannot read %s: %s", bytes_printable(bytes_of(path)).text,
                     strerror(errno));
    return file;
}

/* getline() would hold a line of any length. */
int64_t command_read_line(FILE *file, size_t limit, struct buffer *line, struct error *error)
{
    int next;
    line->size = 0;
    while ((next = getc_unlocked(file)) != EOF && next != '\n') {
        if (line->size == limit) {
            error_format(error, "it is longer than %s", display_many((int64_t)limit, "byte").text);
            return -1;
        }
        *buffer_extend(line, 1) = (uint8_t)next;
    }
    if (ferror(file)) {
        error_format(error, "cannot read it: %s", strerror(errno));
        return -1;
    }
    int64_t consumed = (int64_t)line->size + (next != EOF);
    if (line->size && line->data[line->size - 1] == '\r')
        line->size--;
    buffer_printf(line, "%s", "");
    return consumed;
}
