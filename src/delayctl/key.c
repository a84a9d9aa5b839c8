/* cancel and reschedule. */
#include "delayctl/command.h"

static bool take(struct command *command, const int64_t *due_ms, struct error *error)
{
    const char *key = command->arguments[1];
    const struct admin_route *route = command_stored_route(command, command->arguments[0], error);
    bool taken;
    if (!route || !admin_take_key(&command->admin, route->name, key, due_ms, &taken, error))
        return false;
    if (command->json)
        display_json(json_pack("{sb}", due_ms ? "rescheduled" : "cancelled", taken));
    else if (taken && due_ms)
        printf("Rescheduled for %s (%s).\n", display_time(*due_ms).text,
               display_relative(*due_ms, command->now_ms).text);
    else if (taken)
        printf("Cancelled: it will not be sent.\n");
    return taken || error_set(error,
                              "key \"%s\" is not waiting on route %s: it has been or is being "
                              "sent, was never scheduled, or is still in the intake",
                              bytes_printable(bytes_of(key)).text, route->name);
}

bool key_cancel(struct command *command, struct error *error)
{
    return take(command, NULL, error);
}

bool key_reschedule(struct command *command, struct error *error)
{
    int64_t due_ms;
    if (!options_read_time(command->arguments[2], command->now_ms, &due_ms, error))
        return command_misused(command);
    if (due_ms - command->now_ms > command->config->max_delay_ms)
        return error_set(error, "that is further away than max_delay");
    due_ms = due_ms > 0 ? due_ms : 0;
    return take(command, &due_ms, error);
}
