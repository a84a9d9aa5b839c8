/* pause, resume, retire, and migrate, which makes the file's routes known. */
#include "core/names.h"
#include "delayctl/command.h"
#include "runtime/config.h"
#include "store/migrate.h"

static bool set_paused(struct command *command, bool paused, struct error *error)
{
    const struct admin_route *route = command_stored_route(command, command->arguments[0], error);
    int64_t in_plugin = 0;
    if (!route)
        return false;
    if (route->state == ADMIN_ROUTE_RETIRED)
        return error_set(error, "route %s has been retired", route->name);
    struct admin_selection fed = command_selection(command, route, ADMIN_PLUGIN);
    if (!admin_set_paused(&command->admin, route->id, paused, error) ||
        !admin_count(&command->admin, &fed, &in_plugin, error))
        return false;
    if (command->json) {
        display_json(json_pack("{ss sb sI}", "route", route->name, "paused", paused, "in_plugin",
                               (json_int_t)in_plugin));
        return true;
    }
    if (paused)
        printf("Route %s %s. It goes on taking messages in.\n", route->name,
               route->paused ? "was already paused" : "is paused");
    else
        printf("Route %s %s.\n", route->name, route->paused ? "is resumed" : "was not paused");
    if (paused && in_plugin)
        printf("The plugin cannot be paused, and will deliver the %s that it holds.\n",
               display_many(in_plugin, "message").text);
    return true;
}

bool route_pause(struct command *command, struct error *error)
{
    return set_paused(command, true, error);
}

bool route_resume(struct command *command, struct error *error)
{
    return set_paused(command, false, error);
}

static bool check_dropped(struct command *command, const struct admin_route *route,
                          struct error *error)
{
    struct admin_daemon daemon;
    if (config_route(command->config, route->name))
        return error_set(error, "route %s is in the file: remove it there, and reload delayd",
                         route->name);
    if (!admin_read_daemon(&command->admin, &daemon, error))
        return false;
    json_decref(daemon.report);
    return !daemon.active || route->state != ADMIN_ROUTE_CONFIGURED ||
           error_set(error, "the active daemon still runs route %s: reload it", route->name);
}

/* The intake queue, and then two for each slot length that a priority lane has had. */
struct queues {
    struct name names[1 + 2 * MAX_DURATIONS];
    size_t count;
};

static bool name_queues(struct command *command, const struct admin_route *route,
                        struct queues *queues, struct error *error)
{
    const char *daemon = command->config->name;
    struct durations slots;
    if (!admin_lane_slots(&command->admin, route->id, &slots, error))
        return false;
    queues->names[0] = name_intake_queue(daemon, route->name);
    queues->count = 1;
    for (size_t i = 0; i < 2 * slots.count; i++)
        queues->names[queues->count++] =
            name_lane_queue(daemon, route->name, slots.ms[i / 2], (int)(i % 2));
    return true;
}

/* The broker is asked first, since messages move from there to the store. */
static bool check_empty(struct command *command, struct admin_route *route,
                        const struct queues *queues, struct error *error)
{
    struct broker *broker = &command->broker;
    for (size_t i = 0; i < queues->count; i++) {
        const char *queue = queues->names[i].text;
        if (!broker_find_queue(broker, queue) && !broker_said(broker, AMQP_NOT_FOUND))
            return broker_error(broker, error);
        if (broker->queue_length)
            return error_set(error, "queue %s holds %s: %s", queue,
                             display_many(broker->queue_length, "message").text,
                             i ? "a lane drains by itself, so try again later"
                               : "put the route back in the file to drain it");
        /* What a consumer holds unacknowledged is not in the length. */
        if (broker->queue_consumers)
            return error_set(error, "queue %s still has a consumer", queue);
    }
    if (!admin_count_routes(&command->admin, route, 1, command->now_ms, error))
        return false;
    if (admin_pending(&route->counts))
        return error_set(error, "route %s holds %s: put it back in the file, or purge them",
                         route->name,
                         display_many(admin_pending(&route->counts), "pending message").text);
    return route->counts.failed == 0 ||
           error_set(error, "route %s holds %s: see delayctl failed drop", route->name,
                     display_many(route->counts.failed, "failed message").text);
}

static bool intake_is_shared(const struct command *command, const struct admin_route *route)
{
    const struct config *config = command->config;
    const struct admin_routes *stored = &command->routes;
    for (const struct route_config *other = config->routes;
         other < config->routes + config->route_count; other++)
        if (strcmp(other->intake, route->intake) == 0 ||
            (other->target && strcmp(other->target, route->intake) == 0))
            return true;
    for (const struct admin_route *other = stored->items; other < stored->items + stored->count;
         other++)
        if (other != route && other->state != ADMIN_ROUTE_RETIRED && other->intake &&
            strcmp(other->intake, route->intake) == 0)
            return true;
    return false;
}

static bool remove_from_broker(struct broker *broker, uint32_t method, void *request,
                               struct error *error)
{
    if (!broker_begin(broker))
        return broker_error(broker, error);
    channel_call(broker->channel, method, request);
    return broker_settle(broker) || broker_said(broker, AMQP_NOT_FOUND) ||
           broker_error(broker, error);
}

/* An exchange that another route has taken over stays, as does one whose route is already retired:
 * its name may have been given to something else since. */
static bool close_intake(struct command *command, const struct admin_route *route,
                         struct error *error)
{
    if (!route->intake || route->state == ADMIN_ROUTE_RETIRED)
        return true;
    struct name queue = name_intake_queue(command->config->name, route->name);
    amqp_queue_unbind_t unbind = {.queue = amqp_cstring_bytes(queue.text),
                                  .exchange = amqp_cstring_bytes(route->intake)};
    amqp_exchange_delete_t deletion = {.exchange = unbind.exchange};
    if (intake_is_shared(command, route))
        return remove_from_broker(&command->broker, AMQP_QUEUE_UNBIND_METHOD, &unbind, error);
    return remove_from_broker(&command->broker, AMQP_EXCHANGE_DELETE_METHOD, &deletion, error);
}

/* A quorum queue cannot be deleted "if empty", so the way in is closed and it is checked again. */
bool route_retire(struct command *command, struct error *error)
{
    struct admin_route *route = command_stored_route(command, command->arguments[0], error);
    struct queues queues;
    if (!route || !check_dropped(command, route, error) ||
        !name_queues(command, route, &queues, error))
        return false;
    if (!broker_open(&command->broker, command->config, ANY_NODE))
        return broker_error(&command->broker, error);
    if (!check_empty(command, route, &queues, error) || !close_intake(command, route, error) ||
        !check_empty(command, route, &queues, error))
        return false;
    for (size_t i = 0; i < queues.count; i++) {
        amqp_queue_delete_t deletion = {.queue = amqp_cstring_bytes(queues.names[i].text)};
        if (!remove_from_broker(&command->broker, AMQP_QUEUE_DELETE_METHOD, &deletion, error))
            return false;
    }
    if (!admin_set_retired(&command->admin, route->id, error))
        return false;
    if (command->json)
        display_json(json_pack("{ss sb}", "route", route->name, "retired", true));
    else
        printf("Route %s is retired.\n", route->name);
    return true;
}

bool route_migrate(struct command *command, struct error *error)
{
    const char *schema = command->config->name;
    int found;
    bool refused;
    if (!admin_connect(&command->admin, command->config, error))
        return false;
    if (!migrate_apply(command->admin.connection, command->config, &found, &refused, error))
        return error_set(error, "PostgreSQL: %s", error->text);
    if (command->json)
        display_json(
            json_pack("{ss si si}", "schema", schema, "from", found, "to", migrate_latest()));
    else if (found == migrate_latest())
        printf("Schema %s is up to date, at version %d.\n", schema, found);
    else
        printf("Schema %s is now at version %d, from %d.\n", schema, migrate_latest(), found);
    return true;
}
