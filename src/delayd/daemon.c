#include "delayd/daemon.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>
#include <systemd/sd-daemon.h>

#include "delayd/tenure.h"
#include "runtime/clock.h"
#include "runtime/config.h"
#include "runtime/http.h"
#include "runtime/log.h"
#include "runtime/timer.h"
#include "runtime/worker.h"

enum {
    BEAT_MS = 100,
    STALL_MS = 100,
    CLOCK_STEP_MS = 500,
    WORKERS_MS = 500
};

static const int handled_signals[] = {SIGHUP, SIGUSR1, SIGTERM, SIGINT};

struct daemon {
    const char *path;
    struct config *config;
    struct event_base *base;
    struct metrics metrics;
    struct tenure *tenure;
    struct timer *beat;
    int64_t beaten_ms;
    int64_t wall_offset_ms; /* from the monotonic clock */
    uint64_t watchdog_us;
    int64_t watchdog_fed_ms;
    struct error status_line; /* as systemd was last told */
    int exit_status;
};

static const char *condition(const struct metrics *metrics)
{
    if (metrics->role == ROLE_CONNECTING)
        return ": waiting for PostgreSQL";
    if (metrics->role != ROLE_ACTIVE)
        return "";
    if (metrics->store_failing)
        return ": PostgreSQL refuses writes";
    if (metrics->publisher_blocked)
        return ": blocked by a broker alarm";
    return metrics->consumer_connected && metrics->publisher_connected ? ""
                                                                       : ": waiting for the broker";
}

static void tell_status(struct daemon *daemon)
{
    const struct metrics *metrics = &daemon->metrics;
    struct error line;
    error_format(&line, "%s%s%s%s", role_name(metrics->role), condition(metrics),
                 metrics->reload_failed ? "; reload failed: " : "",
                 bytes_printable(bytes_of(metrics->reload_error.text)).text);
    if (strcmp(line.text, daemon->status_line.text) != 0)
        sd_notifyf(0, "STATUS=%s", line.text);
    daemon->status_line = line;
}

/* Monotonic time is read on both sides, so that a pause in between is not taken for a step. */
static void notice_clock_step(struct daemon *daemon)
{
    int64_t before_ms = clock_monotonic_ms();
    int64_t offset_ms = clock_wall_ms() - before_ms;
    if (clock_monotonic_ms() - before_ms > 1)
        return;
    int64_t step_ms = offset_ms - daemon->wall_offset_ms;
    if (daemon->wall_offset_ms && imaxabs(step_ms) >= CLOCK_STEP_MS)
        log_warning("the clock has stepped %s by %jd ms; due times follow it",
                    step_ms > 0 ? "forward" : "back", imaxabs(step_ms));
    daemon->wall_offset_ms = offset_ms;
}

static void on_beat(void *owner)
{
    struct daemon *daemon = owner;
    struct metrics *metrics = &daemon->metrics;
    int64_t now_ms = clock_monotonic_ms();
    int64_t stall_ms = now_ms - daemon->beaten_ms - BEAT_MS;
    if (stall_ms >= STALL_MS) {
        metrics->loop_stalls++;
        metrics->longest_stall_ms = MAX(metrics->longest_stall_ms, stall_ms);
    }
    if (daemon->watchdog_us &&
        (uint64_t)(now_ms - daemon->watchdog_fed_ms) * 1000 >= daemon->watchdog_us / 4) {
        sd_notify(0, "WATCHDOG=1");
        daemon->watchdog_fed_ms = now_ms;
    }
    notice_clock_step(daemon);
    tell_status(daemon);
    log_tick();
    daemon->beaten_ms = now_ms;
    timer_within_ms(daemon->beat, BEAT_MS);
}

static void adopt(struct daemon *daemon, struct config *config)
{
    struct error fixed;
    bool whole = config_keep_fixed(config, daemon->config, &fixed);
    config_release(daemon->config);
    daemon->config = config;
    log_configure(config->log_level, config->log_format);
    tenure_reload(daemon->tenure, config);
    if (!whole)
        log_warning("%s", fixed.text);
    log_info("reloaded %s", daemon->path);
}

static void reload(struct daemon *daemon)
{
    struct metrics *metrics = &daemon->metrics;
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_monotonic_us());
    struct config *config = config_load(daemon->path, &metrics->reload_error);
    metrics->reloads++;
    metrics->reload_failed = !config;
    if (config) {
        metrics->reload_error.text[0] = '\0';
        adopt(daemon, config);
    } else {
        log_error("reload failed, so nothing has changed: %s", metrics->reload_error.text);
    }
    tell_status(daemon);
    sd_notify(0, "READY=1");
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what;
    struct daemon *daemon = context;
    if (daemon->metrics.role == ROLE_STOPPING)
        return;
    if (number == SIGHUP) {
        reload(daemon);
    } else if (number == SIGUSR1) {
        tenure_scan(daemon->tenure);
    } else {
        log_info("stopping");
        sd_notify(0, "STOPPING=1");
        tenure_stop(daemon->tenure);
        tell_status(daemon);
    }
}

static void on_ended(void *owner, int status)
{
    struct daemon *daemon = owner;
    daemon->exit_status = status;
    daemon->metrics.role = ROLE_STOPPING;
    event_base_loopbreak(daemon->base);
}

static struct event_base *new_base(void)
{
    struct event_config *options = allocated(event_config_new());
    event_config_set_flag(options, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *base = allocated(event_base_new_with_config(options));
    event_config_free(options);
    return base;
}

/* A worker may be stuck on a server that does not answer, and must not hold up the exit. */
static void await_workers(struct daemon *daemon)
{
    int64_t until_ms = clock_monotonic_ms() + WORKERS_MS;
    while (worker_any_running()) {
        if (clock_monotonic_ms() > until_ms)
            _Exit(daemon->exit_status);
        event_base_loop(daemon->base, EVLOOP_ONCE);
    }
}

static void serve(struct daemon *daemon)
{
    struct event *signals[COUNT_OF(handled_signals)];
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        signals[i] = allocated(evsignal_new(daemon->base, handled_signals[i], on_signal, daemon));
        evsignal_add(signals[i], NULL);
    }
    log_info("delayd " DELAYD_VERSION " is starting, from %s", daemon->path);
    daemon->tenure = tenure_new(daemon->base, daemon->config, &daemon->metrics, on_ended, daemon);
    daemon->beat = timer_new(daemon->base, on_beat, daemon);
    daemon->beaten_ms = clock_monotonic_ms();
    sd_watchdog_enabled(0, &daemon->watchdog_us);
    on_beat(daemon);
    /* Ready before the servers are, so that their being away at boot does not fail the unit. */
    sd_notify(0, "READY=1");

    event_base_dispatch(daemon->base);

    tenure_free(daemon->tenure);
    daemon->metrics.role = ROLE_STOPPING;
    log_flush();
    log_info("stopped");
    await_workers(daemon);
    timer_free(daemon->beat);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        event_free(signals[i]);
}

int daemon_run(const char *path, struct config *config)
{
    struct daemon daemon = {.path = path, .config = config, .base = new_base()};
    struct error error;
    daemon.metrics.started_ms = clock_wall_ms();
    signal(SIGPIPE, SIG_IGN);
    log_configure(config->log_level, config->log_format);
    struct http *http =
        config->listen ? http_listen(daemon.base, config->listen, &daemon.metrics, &error) : NULL;
    if (config->listen && !http) {
        log_error("%s", error.text);
        daemon.exit_status = EXIT_FAILURE;
    } else {
        serve(&daemon);
    }
    if (http)
        http_close(http);
    metrics_free(&daemon.metrics);
    config_release(daemon.config);
    event_base_free(daemon.base);
    return daemon.exit_status;
}
