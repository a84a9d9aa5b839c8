#include "stages/route.h"

#include "core/units.h"
#include "runtime/config.h"
#include "runtime/log.h"
#include "stages/delivery.h"
#include "stages/dispatch.h"
#include "stages/intake.h"
#include "stages/marks.h"
#include "stages/outbox.h"
#include "stages/purges.h"
#include "stages/settle.h"
#include "stages/sprint.h"

/* For storing what comes back from the broker while the route is not in the file. */
static const struct route_config absent_config = {.key_memory_ms = DAY_MS,
                                                  .group_timeout_ms = 5 * MINUTE_MS};

struct route *route_new(struct engine *engine, int id, const char *name)
{
    struct route *route = xcalloc(1, sizeof *route);
    route->engine = engine;
    route->id = id;
    route->name = xstrdup(name);
    route->config = &absent_config;
    route->metrics = metrics_route(engine->metrics, name);
    route->window.cursor = WINDOW_START;
    return route;
}

static void create_stages(struct route *route)
{
    route->marks = marks_new(route);
    route->intake = intake_new(route);
    route->outbox = outbox_new(route);
    route->sprint = sprint_new(route);
    route->settle = settle_new(route);
    route->delivery = delivery_new(route);
    route->dispatch = dispatch_new(route);
}

void route_free(struct route *route)
{
    if (route->intake) {
        dispatch_free(route->dispatch);
        delivery_free(route->delivery);
        settle_free(route->settle);
        sprint_free(route->sprint);
        outbox_free(route->outbox);
        intake_free(route->intake);
        marks_free(route->marks);
        config_release(route->config_owner);
    }
    window_rewind(&route->window, WINDOW_START);
    /* Counters go on rising over terms; what describes this one must not linger. */
    struct route_metrics *metrics = route->metrics;
    memset(metrics->held, 0, sizeof metrics->held);
    metrics->oldest_overdue_ms = metrics->intake_behind_ms = metrics->sprint_bytes = 0;
    metrics->wait = WAIT_NONE;
    free(route->name);
    free(route);
}

static void list_metrics(struct route *route, bool listed)
{
    struct metrics *metrics = route->engine->metrics;
    if (!listed && route->metrics != &route->unlisted_metrics)
        metrics_forget_route(metrics, route->metrics);
    route->metrics = listed ? metrics_route(metrics, route->name) : &route->unlisted_metrics;
}

void route_reconcile(struct route *route)
{
    struct engine *engine = route->engine;
    const struct route_config *config = config_route(engine->config, route->name);
    if (route->running && !config)
        log_info("route %s is no longer in the file; its messages wait", route->name);
    route->running = config && !engine->stopping;
    list_metrics(route, config || !route->retired);
    if (config) {
        struct config *previous = route->config_owner;
        route->config = config;
        route->config_owner = config_retain(engine->config);
        if (previous)
            config_release(previous);
        else
            create_stages(route);
        window_set_budget(&route->window, (size_t)engine->config->sprint_memory_bytes /
                                              engine->config->route_count);
    } else {
        const struct message *first = timeline_first(&route->window.waiting);
        if (first)
            window_rewind(&route->window, message_position(first));
        route->metrics->wait = WAIT_REMOVED;
        route->metrics->oldest_overdue_ms = route->metrics->intake_behind_ms = 0;
    }
    if (!route->intake)
        return;
    intake_reconcile(route->intake);
    outbox_notice(route->outbox, 0);
    route_tick(route);
}

void route_declare(struct route *route)
{
    if (!route->running)
        return;
    intake_declare(route->intake);
    delivery_declare(route->delivery);
}

void route_tick(struct route *route)
{
    if (!route->intake)
        return;
    marks_tick(route->marks, intake_tick(route->intake));
    delivery_tick(route->delivery);
    dispatch_tick(route->dispatch);
    route->metrics->sprint_bytes =
        (int64_t)(route->window.waiting.cost_bytes + route->window.taken.cost_bytes);
}

bool route_is_ready(const struct route *route)
{
    return route->running && intake_is_ready(route->intake);
}

bool route_is_quiet(const struct route *route)
{
    return !route->intake ||
           (intake_is_quiet(route->intake) && outbox_is_quiet(route->outbox) &&
            delivery_unconfirmed(route->delivery) == 0 && settle_count(route->settle) == 0);
}

void route_offer(struct route *route, struct message *message)
{
    window_offer(&route->window, message);
    if (route->dispatch)
        dispatch_wake(route->dispatch);
}

void route_release(struct route *route, struct message *message)
{
    window_release(&route->window, message);
    free(message);
}

void route_rewind(struct route *route, struct position position)
{
    window_rewind(&route->window, position);
    if (route->dispatch)
        dispatch_wake(route->dispatch);
}

/* A purge is the operator's own doing, and delayctl has usually moved the row already. */
void route_report_failure(struct route *route, const struct message *message, const char *reason)
{
    if (strcmp(reason, PURGED_REASON) == 0)
        return;
    route->metrics->failed++;
    log_warning("route %s: message %s failed: %s", route->name,
                message_name(route->engine->term.tag, message).text, reason);
}

struct sender route_sender(const struct route *route, const struct link *link)
{
    const struct engine *engine = route->engine;
    const struct amqp_config *amqp = &engine->config->amqp;
    /* The name that a certificate logs in under is not known here, so no user_id is safe. */
    const char *login = link_uses_certificate(link) ? "" : link_node(link)->user;
    return (struct sender){.tag = engine->term.tag,
                           .login = amqp->keep_user_id ? NULL : login,
                           .route = route->config,
                           .properties_limit = link_properties_limit(link)};
}
