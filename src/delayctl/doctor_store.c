/* doctor's checks of PostgreSQL, and of what it says about the daemon and the routes. */
#include "core/units.h"
#include "delayctl/doctor.h"
#include "delayctl/health.h"
#include "runtime/clock.h"
#include "runtime/config.h"
#include "store/admin_server.h"

#define LONG_TRANSACTION_MS (10 * MINUTE_MS)
#define WARM_UP_MS (5 * SECOND_MS)
#define LATE_MS (10 * SECOND_MS)

static void check_durability(struct doctor *doctor, const struct admin_health *health)
{
    size_t before = json_array_size(doctor->findings);
    doctor->check = "durability";
    if (!health->fsync)
        doctor_report(doctor, VERDICT_PROBLEM, "set fsync = on in postgresql.conf",
                      "fsync is off, so a power cut can lose stored messages");
    if (!health->full_page_writes)
        doctor_report(doctor, VERDICT_WARNING,
                      "set full_page_writes = on, unless the file system never tears a page",
                      "full_page_writes is off, so a power cut can damage the store");
    if (!health->synchronous_commit)
        doctor_report(doctor, VERDICT_WARNING, "set synchronous_commit = on",
                      "synchronous_commit is off: delayd turns it on for itself, but a crash can "
                      "undo an application's schedule()");
    if (health->replicas && !health->synchronous_replicas)
        doctor_report(doctor, VERDICT_WARNING,
                      "name a replica that may be promoted in synchronous_standby_names",
                      "replication is asynchronous, so a failover can lose messages");
    if (json_array_size(doctor->findings) == before)
        doctor_report(doctor, VERDICT_OK, NULL, "commits reach the disk");
}

static void check_upkeep(struct doctor *doctor, const struct admin_health *health)
{
    doctor->check = "rights";
    if (!health->owns_schema)
        doctor_report(doctor, VERDICT_PROBLEM,
                      "run delayd, and doctor, with the login that made the schema",
                      "this PostgreSQL login does not own the tables");
    if (health->public_grants)
        doctor_report(doctor, VERDICT_WARNING,
                      "revoke that, and grant what delayctl permissions prints",
                      "PUBLIC has rights on %s in the schema",
                      display_many(health->public_grants, "object").text);
    doctor->check = "upkeep";
    if (!health->autovacuum)
        doctor_report(doctor, VERDICT_WARNING, "set autovacuum = on",
                      "autovacuum is off, so the space of sent messages is never reused");
    if (health->oldest_transaction_ms > LONG_TRANSACTION_MS)
        doctor_report(doctor, VERDICT_WARNING, "end it: nothing is vacuumed while it is open",
                      "PostgreSQL process %d has had a transaction open for %s",
                      (int)health->oldest_transaction_pid,
                      display_span(health->oldest_transaction_ms).text);
    if (health->open_purges)
        doctor_report(doctor, VERDICT_WARNING,
                      "if none is running, the next delayctl purge --yes finishes the work",
                      "%s began and did not end", display_many(health->open_purges, "purge").text);
}

static void check_daemon(struct doctor *doctor)
{
    const struct admin_daemon *daemon = &doctor->daemon;
    const char *host = json_string_value(json_object_get(daemon->report, "host"));
    const char *reload = json_string_value(json_object_get(daemon->report, "reload_error"));
    doctor->check = "daemon";
    if (!daemon->active)
        doctor_report(doctor, VERDICT_PROBLEM, health_remedy(HEALTH_NO_DAEMON), "none is active");
    else if (daemon->report_age_ms > HEALTH_SILENCE_MS)
        doctor_report(doctor, VERDICT_PROBLEM, "see its log, and restart it if it is stuck",
                      "one is active, but has not reported for %s",
                      display_span(daemon->report_age_ms).text);
    else
        doctor_report(doctor, VERDICT_OK, NULL, "one is active%s%s", host ? ", on " : "",
                      host ? host : "");
    if (daemon->active && reload)
        doctor_report(doctor, VERDICT_WARNING, "correct the file, and reload again",
                      "its last reload failed: %s", reload);
    /* A daemon's first report comes before any node has answered its probe. */
    int64_t uptime_ms = clock_wall_ms() - daemon->report_age_ms -
                        json_integer_value(json_object_get(daemon->report, "started_ms"));
    const json_t *nodes =
        daemon->active && uptime_ms > WARM_UP_MS ? json_object_get(daemon->report, "nodes") : NULL;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        if (json_is_false(json_object_get(json_array_get(nodes, i), "healthy")))
            doctor_report(doctor, VERDICT_WARNING,
                          "check that the plugin is enabled there, and see its lag in status",
                          "it does not feed the plugin on %s",
                          json_string_value(json_object_get(json_array_get(nodes, i), "node")));
}

static void check_route(struct doctor *doctor, const struct admin_route *route)
{
    const struct headcount *counts = &route->counts;
    doctor->route = route->name;
    doctor->check = "messages";
    if (counts->failed)
        doctor_report(doctor, VERDICT_WARNING, HEALTH_FAILED_REMEDY, "%s in the failed list",
                      display_count(counts->failed).text);
    if (!route->name || (route->state == ADMIN_ROUTE_RETIRED && !admin_pending(counts)))
        return;
    const char *wait = health_wait(route, &doctor->daemon);
    if (route->overdue_ms > LATE_MS)
        doctor_report(doctor, VERDICT_WARNING, health_remedy(wait ? wait : ""),
                      "the first in line is %s overdue (%s)", display_span(route->overdue_ms).text,
                      wait ? wait : "cause unknown");
    else if (route->paused || route->state != ADMIN_ROUTE_CONFIGURED)
        doctor_report(doctor, VERDICT_WARNING, health_remedy(wait), "the route is %s, with %s",
                      wait, display_many(admin_pending(counts), "pending message").text);
}

/* The file that delayctl reads need not be the one in force. */
static void compare_with_file(struct doctor *doctor)
{
    static const char remedy[] = "reload delayd, or give delayctl the file that it runs";
    const struct config *config = doctor->command->config;
    const struct admin_routes *routes = &doctor->command->routes;
    doctor->check = "file";
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route_config *wanted = &config->routes[i];
        const struct admin_route *route = admin_find_route(routes, bytes_of(wanted->name));
        if (!route || route->state != ADMIN_ROUTE_CONFIGURED || !route->intake ||
            strcmp(route->intake, wanted->intake) != 0)
            doctor_report(doctor, VERDICT_WARNING, remedy,
                          "the daemon does not run route %s as it stands here", wanted->name);
    }
    for (const struct admin_route *route = routes->items; route->name; route++)
        if (route->state == ADMIN_ROUTE_CONFIGURED && !config_route(config, route->name))
            doctor_report(doctor, VERDICT_WARNING, remedy,
                          "the daemon runs route %s, which is not here", route->name);
}

static bool check_all(struct doctor *doctor, struct error *error)
{
    struct command *command = doctor->command;
    struct admin *admin = &command->admin;
    struct admin_health health;
    int64_t server_us;
    if (!command_open_store(command, error))
        return false;
    doctor_report(doctor, VERDICT_OK, NULL, "connected, and schema %s is up to date",
                  command->config->name);
    int64_t before_ms = clock_wall_ms();
    if (!admin_clock_us(admin, &server_us, error))
        return false;
    doctor_compare_clock(doctor, "PostgreSQL", before_ms, server_us / 1000, clock_wall_ms());
    if (!admin_read_health(admin, &health, error) ||
        !admin_read_daemon(admin, &doctor->daemon, error) ||
        !admin_count_routes(admin, command->chosen, command->chosen_count, command->now_ms, error))
        return false;
    check_durability(doctor, &health);
    check_upkeep(doctor, &health);
    check_daemon(doctor);
    if (doctor->daemon.active)
        compare_with_file(doctor);
    for (size_t i = 0; i < command->chosen_count; i++)
        check_route(doctor, &command->chosen[i]);
    return true;
}

void doctor_check_store(struct doctor *doctor)
{
    struct error error;
    doctor->check = "store";
    if (check_all(doctor, &error))
        return;
    doctor->check = "store";
    doctor_report(doctor, VERDICT_PROBLEM,
                  doctor->command->admin.connection
                      ? "check name in [delayd], and that the login is the daemon's"
                      : "check that PostgreSQL is running, and url and password_file in [postgres]",
                  "%s", error.text);
}
