/* doctor's checks of bindings. AMQP cannot list them, so they come from rabbitmqctl. */
#include "core/names.h"
#include "delayctl/doctor.h"

#define LISTING "list_bindings source_name destination_name"

enum {
    LONGEST_LINE = 4096
};

struct bound {
    bool intake;
    bool target;
};

static void suggest_listing(struct doctor *doctor, enum verdict verdict, const char *finding)
{
    char *vhost = display_shell_word(doctor->command->config->amqp.nodes[0].vhost);
    char *remedy =
        xasprintf("rabbitmqctl -q -p %s " LISTING " | delayctl doctor --bindings -", vhost);
    doctor->route = NULL;
    doctor_report(doctor, verdict, remedy, "%s", finding);
    free(remedy);
    free(vhost);
}

static void check_binding(struct doctor *doctor, const char *source, const char *destination,
                          struct bound *bound)
{
    const struct config *config = doctor->command->config;
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route_config *route = &config->routes[i];
        bound[i].target |= !route->target || strcmp(source, route->target) == 0;
        if (strcmp(source, route->intake) != 0)
            continue;
        struct bytes other;
        doctor->route = route->name;
        if (strcmp(destination, name_intake_queue(config->name, route->name).text) == 0)
            bound[i].intake = true;
        else if (name_classify(config->name, bytes_of(destination), &other) == OWN_QUEUE_INTAKE)
            doctor_report(doctor, VERDICT_PROBLEM, "unbind it, or retire the route that it is of",
                          "%s is bound to intake %s too, and keeps a copy of every message",
                          destination, source);
        else
            doctor_report(doctor, VERDICT_PROBLEM, "bind it to the route's target instead",
                          "%s is bound to intake %s, and gets every message with no delay",
                          destination, source);
    }
}

static bool read_bindings(struct doctor *doctor, FILE *file, struct bound *bound,
                          struct error *error)
{
    struct buffer line = {0};
    int64_t consumed;
    int64_t count = 0;
    bool valid = true;
    while (valid && (consumed = command_read_line(file, LONGEST_LINE, &line, error)) > 0) {
        char *destination = (char *)line.data;
        const char *source = strsep(&destination, "\t");
        if (!destination)
            continue;
        valid = !strchr(destination, '\t') || error_set(error, "a line has more than two columns");
        if (valid)
            check_binding(doctor, source, destination, bound);
        count++;
    }
    buffer_free(&line);
    return valid && consumed == 0 && (count || error_set(error, "it lists no bindings"));
}

static void check_missing(struct doctor *doctor, const struct bound *bound)
{
    const struct config *config = doctor->command->config;
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route_config *route = &config->routes[i];
        doctor->route = route->name;
        if (!bound[i].intake)
            doctor_report(doctor, VERDICT_PROBLEM, "start or restart delayd, which binds it",
                          "intake %s is not bound to its queue, so it drops messages",
                          route->intake);
        if (!bound[i].target)
            doctor_report(doctor, VERDICT_WARNING, "bind the consumers' queues to it",
                          "nothing is bound to target %s", route->target);
    }
}

void doctor_check_bindings(struct doctor *doctor)
{
    const char *path = doctor->command->options.texts[OPTION_BINDINGS];
    size_t before = json_array_size(doctor->findings);
    struct error error;
    doctor->check = "bindings";
    if (!path) {
        suggest_listing(doctor, VERDICT_NOTE, "not checked, because AMQP cannot list them");
        return;
    }
    struct bound *bound = xcalloc(doctor->command->config->route_count + 1, sizeof *bound);
    FILE *file = command_open_input(path, &error);
    if (file && read_bindings(doctor, file, bound, &error)) {
        check_missing(doctor, bound);
    } else {
        error_format(&error, "--bindings: %s", error.text);
        suggest_listing(doctor, VERDICT_PROBLEM, error.text);
    }
    doctor->route = NULL;
    if (json_array_size(doctor->findings) == before)
        doctor_report(doctor, VERDICT_OK, NULL, "only delayd is bound to the intakes");
    if (file)
        fclose(file);
    free(bound);
}
