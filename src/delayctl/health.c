#include "delayctl/health.h"

#include "runtime/escape.h"
#include "runtime/metrics.h"

static const char *const remedies[WAIT_COUNT] = {
    [WAIT_REMOVED] = "put the route back in the file, or empty it and run delayctl retire ROUTE",
    [WAIT_PAUSED] = "nothing is delivered until delayctl resume ROUTE",
    [WAIT_BROKER_AWAY] = "the daemon cannot reach RabbitMQ; its log says why",
    [WAIT_BROKER_BLOCKED] = "RabbitMQ has a memory or disk alarm; delivery goes on once it clears",
    [WAIT_TARGET_MISSING] = "declare the target exchange, or set target_type and reload",
    [WAIT_TARGET_REFUSED] = "the daemon may not publish to the target; see delayctl permissions",
    [WAIT_RATE] = "more is due than the route's rate lets out; see delayctl forecast",
    [WAIT_INTAKE_BEHIND] = "keyed messages wait until the intake is read, which may cancel them",
    [WAIT_STORE] = "the daemon is waiting for PostgreSQL; its log says if that is failing",
    [WAIT_CONFIRMS] = "a burst is leaving as fast as RabbitMQ confirms it",
};

const char *health_wait(const struct admin_route *route, const struct admin_daemon *daemon)
{
    if (route->state != ADMIN_ROUTE_CONFIGURED)
        return wait_name(WAIT_REMOVED);
    if (route->paused)
        return wait_name(WAIT_PAUSED);
    if (!daemon->active)
        return HEALTH_NO_DAEMON;
    const json_t *routes = json_object_get(daemon->report, "routes");
    const char *wait =
        json_string_value(json_object_get(json_object_get(routes, route->name), "waiting"));
    /* The store knows these two sooner than the report does. */
    bool outdated = wait && (strcmp(wait, wait_name(WAIT_REMOVED)) == 0 ||
                             strcmp(wait, wait_name(WAIT_PAUSED)) == 0);
    return outdated ? NULL : wait;
}

const char *health_remedy(const char *wait)
{
    if (strcmp(wait, HEALTH_NO_DAEMON) == 0)
        return "start delayd; if it is running, its log says what holds it back";
    for (enum wait known = WAIT_NONE; known < WAIT_COUNT; known++)
        if (remedies[known] && strcmp(wait, wait_name(known)) == 0)
            return remedies[known];
    return "see the daemon's log";
}

json_t *health_text(const char *text)
{
    char *escaped = escape_text(text);
    json_t *string = allocated(json_string(escaped));
    free(escaped);
    return string;
}
