/* delayctl: finds the command, gives it what it needs, and reports how it ended. */
#include <errno.h>
#include <signal.h>
#include <sysexits.h>

#include "delayctl/command.h"
#include "runtime/clock.h"
#include "runtime/config.h"

#define FAILED_OPTIONS (FILTER_OPTIONS | OPTION(REASON))
#define SEND_SINGLES (OPTION(ROUTING_KEY) | OPTION(KEY) | OPTION(MESSAGE_ID))
#define SEND_OPTIONS                                                                               \
    (SEND_SINGLES | OPTION(HEADER) | OPTION(DELAY) | OPTION(AT) | OPTION(ACTION) |                 \
     OPTION(CONTENT_TYPE))

enum store_use {
    OWN_WAY,
    NEEDS_STORE
};

static const struct definition {
    const char *name;
    const char *arguments;
    const char *summary;
    command_function *run;
    size_t fewest;
    size_t most;
    enum store_use store;
    uint32_t options;
} definitions[] = {
    {"status", "", "what each route holds, and why it waits", status_run, 0, 0, NEEDS_STORE,
     OPTION(ROUTE)},
    {"doctor", "", "check servers, rights and routes", doctor_run, 0, 0, OWN_WAY, OPTION(BINDINGS)},
    {"forecast", "", "what falls due when", forecast_run, 0, 0, NEEDS_STORE,
     OPTION(ROUTE) | OPTION(SPAN) | OPTION(RATE)},
    {"list", "", "pending messages", list_pending, 0, 0, NEEDS_STORE,
     FILTER_OPTIONS | OPTION(LIMIT)},
    {"show", "[ID...]", "pending or failed messages in full", list_in_full, 0, FILTER_VALUES,
     NEEDS_STORE, FILTER_OPTIONS | OPTION(LIMIT)},
    {"send", "ROUTE [BODY|-]", "publish one message to an intake", send_run, 1, 2, OWN_WAY,
     SEND_OPTIONS},
    {"cancel", "ROUTE KEY", "remove a keyed message", key_cancel, 2, 2, NEEDS_STORE, 0},
    {"reschedule", "ROUTE KEY TIME", "give a keyed message another due time", key_reschedule, 3, 3,
     NEEDS_STORE, 0},
    {"purge", "", "move pending messages to the failed list", purge_run, 0, 0, NEEDS_STORE,
     FILTER_OPTIONS | OPTION(YES)},
    {"pause", "ROUTE", "stop delivering; intake goes on", route_pause, 1, 1, NEEDS_STORE, 0},
    {"resume", "ROUTE", "deliver again", route_resume, 1, 1, NEEDS_STORE, 0},
    {"retire", "ROUTE", "remove an empty route that left the file", route_retire, 1, 1, NEEDS_STORE,
     0},
    {"failed list", "", "failed messages, with their reasons", list_failed, 0, 0, NEEDS_STORE,
     FAILED_OPTIONS | OPTION(LIMIT)},
    {"failed retry", "", "make failed messages pending again", failed_retry, 0, 0, NEEDS_STORE,
     FAILED_OPTIONS | OPTION(OUTDATED)},
    {"failed drop", "", "delete failed messages for good", failed_drop, 0, 0, NEEDS_STORE,
     FAILED_OPTIONS | OPTION(YES)},
    {"import", "FILE|-", "store JSON records, each once", import_run, 1, 1, NEEDS_STORE,
     OPTION(ROUTE) | OPTION(VHOST) | OPTION(COPY)},
    {"migrate", "", "create or upgrade the schema", route_migrate, 0, 0, OWN_WAY, 0},
    {"permissions", "[ROLE]", "the least rights for each role", permissions_run, 0, 1, OWN_WAY,
     OPTION(ROUTE) | OPTION(LOGIN)},
};

static void print_overview(void)
{
    printf("Usage: delayctl [-c FILE] [--json] COMMAND [OPTION...]\n\n");
    for (const struct definition *at = definitions; at < definitions + COUNT_OF(definitions); at++)
        printf("  %s %-*s %s\n", at->name, 25 - (int)strlen(at->name), at->arguments, at->summary);
    printf("\n");
    options_describe(GLOBAL_OPTIONS);
}

static void print_help(const struct definition *definition)
{
    printf("Usage: delayctl [-c FILE] [--json] %s%s%s%s\n  %s\n%s", definition->name,
           *definition->arguments ? " " : "", definition->arguments,
           definition->options ? " [OPTION...]" : "", definition->summary,
           definition->options ? "\n" : "");
    options_describe(definition->options);
    if (definition->options & (OPTION(DUE_AFTER) | OPTION(AT)) ||
        strstr(definition->arguments, "TIME"))
        printf("\nA TIME is now, +10m, -2h, 2030-01-31T09:00:00Z or epoch milliseconds.\n");
}

/* Sets `arguments` too. NULL on error. */
static const struct definition *find_command(struct command *command, struct error *error)
{
    char **words = command->options.words;
    const char *first = words[0] ? words[0] : "";
    bool in_two = strcmp(first, "failed") == 0;
    char *name = in_two ? xasprintf("%s %s", first, words[1] ? words[1] : "") : xstrdup(first);
    const struct definition *found = NULL;
    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        if (strcmp(definitions[i].name, name) == 0)
            found = &definitions[i];
    free(name);
    if (found)
        command->arguments = words + 1 + in_two;
    else if (in_two)
        error_format(error, "failed needs list, retry or drop after it");
    else if (words[0])
        error_format(error, "\"%s\" is not a command", bytes_printable(bytes_of(first)).text);
    else
        error_format(error, "a command is needed, such as status");
    return found;
}

static bool check_usage(const struct command *command, const struct definition *definition,
                        struct error *error)
{
    size_t count = 0;
    while (command->arguments[count])
        count++;
    if (count > definition->most)
        return error_set(error, "%s did not expect \"%s\"", definition->name,
                         bytes_printable(bytes_of(command->arguments[definition->most])).text);
    if (count < definition->fewest)
        return error_set(error, "%s needs %s", definition->name, definition->arguments);
    return options_check(&command->options, definition->options | GLOBAL_OPTIONS,
                         definition->run == send_run ? SEND_SINGLES : 0, error);
}

static bool run(struct command *command, const struct definition *definition, struct error *error)
{
    const char *const *texts = command->options.texts;
    if (texts[OPTION_VERSION]) {
        printf("delayctl %s\n", DELAYD_VERSION);
        return true;
    }
    if (texts[OPTION_HELP]) {
        if (definition)
            print_help(definition);
        else
            print_overview();
        return true;
    }
    if (!definition || !check_usage(command, definition, error))
        return command_misused(command);
    command->config =
        config_load(texts[OPTION_CONFIG] ? texts[OPTION_CONFIG] : DELAYD_CONFIG_PATH, error);
    if (!command->config) {
        command->failure_status = EX_CONFIG;
        return false;
    }
    command->json = texts[OPTION_JSON] != NULL;
    return (definition->store != NEEDS_STORE || command_open_store(command, error)) &&
           definition->run(command, error);
}

static void report(const struct command *command, const struct definition *definition,
                   const struct error *error)
{
    char *text = display_bytes(bytes_of(error->text), SIZE_MAX);
    if (*text)
        fprintf(stderr, "delayctl: %s\n", text);
    if (command->failure_status == EX_USAGE)
        fprintf(stderr, "See delayctl %s%s--help.\n", definition ? definition->name : "",
                definition ? " " : "");
    free(text);
}

int main(int count, char **arguments)
{
    struct command command = {.now_ms = clock_wall_ceiling_ms(), .failure_status = EXIT_FAILURE};
    struct error error = {""};
    const struct definition *definition = NULL;
    /* A server that hangs up is an error to report, not a reason to die in silence. */
    signal(SIGPIPE, SIG_IGN);

    bool done = options_parse(&command.options, count, arguments, command.now_ms, &error) ||
                command_misused(&command);
    if (done) {
        definition = find_command(&command, &error);
        done = run(&command, definition, &error);
    }
    /* A reader that has seen enough, such as head, needs no message. */
    if (fflush(stdout) != 0 || ferror(stdout))
        done = errno == EPIPE ? error_set(&error, "%s", "")
                              : error_set(&error, "cannot write the output: %s", strerror(errno));
    if (!done)
        report(&command, definition, &error);

    broker_close(&command.broker);
    admin_free_routes(&command.routes);
    admin_close(&command.admin);
    if (command.config)
        config_release(command.config);
    options_free(&command.options);
    return done ? EXIT_SUCCESS : command.failure_status;
}
