/* What every command is given, and the commands themselves. */
#ifndef DELAYD_DELAYCTL_COMMAND_H
#define DELAYD_DELAYCTL_COMMAND_H

#include <stdio.h>

#include "delayctl/broker.h"
#include "delayctl/display.h"
#include "delayctl/options.h"
#include "store/admin_routes.h"
#include "store/admin_scan.h"

/* main() owns all of it, and closes whatever a command has opened. */
struct command {
    struct options options;
    char **arguments; /* the words after the command's name; NULL follows the last */
    bool json;
    int64_t now_ms;
    struct config *config;
    struct admin admin;
    struct admin_routes routes;
    struct broker broker;

    /* The one that --route names, or all of `routes`. */
    struct admin_route *chosen;
    size_t chosen_count;

    int failure_status; /* the exit status if the command fails */
};

/* Connects, checks the schema, and fills in `routes` and `chosen`. */
bool command_open_store(struct command *command, struct error *error);

/* A route of the store, or of the file. NULL on error. */
struct admin_route *command_stored_route(const struct command *command, const char *name,
                                         struct error *error);
const struct route_config *command_configured_route(const struct command *command, const char *name,
                                                    struct error *error);

/* Marks the error that is already set as one of usage. Always false. */
bool command_misused(struct command *command);

/* What the filter options select in one place of one route. */
struct admin_selection command_selection(const struct command *command,
                                         const struct admin_route *route, enum admin_place place);

/* Adds the matches in one place of all the chosen routes. */
bool command_count(struct command *command, struct admin_selection selection, int64_t *count,
                   struct error *error);

/* A file, or standard input for "-". NULL on error. */
FILE *command_open_input(const char *path, struct error *error);

/* Reads a line, without its ending, into `line`, where a NUL follows it. Returns the number of
 * bytes consumed, 0 at the end, or -1 on error, such as a line of more than `limit` bytes. */
int64_t command_read_line(FILE *file, size_t limit, struct buffer *line, struct error *error);

/* A command that fails with an empty error has already said why. */
typedef bool command_function(struct command *command, struct error *error);

command_function status_run;
command_function forecast_run;
command_function list_pending;
command_function list_failed;
command_function list_in_full;
command_function send_run;
command_function key_cancel;
command_function key_reschedule;
command_function purge_run;
command_function route_pause;
command_function route_resume;
command_function route_retire;
command_function route_migrate;
command_function failed_retry;
command_function failed_drop;
command_function import_run;
command_function permissions_run;
command_function doctor_run;

#endif
