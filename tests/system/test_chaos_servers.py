"""Servers that stay up but refuse, forget or tell another time, under load."""

import json
import re
import time

from chaos.database import FULL_DISK, full_disk, old_snapshot, read_only
from chaos.scale import full_only, record_figure
from chaos.trial import Trial
from harness import holds_for, now_ms, sleep_until
from harness.clock import SteppedClock

# With these, recovery cannot be the work of a frequent scan.
RARE_SCANS = {"scan_interval": None, "tiers": None}


@full_only
def test_a_memory_alarm(site):
    with Trial(site, "Broker memory alarm") as trial:
        trial.stalled_hand_offs = 1
        daemon = trial.start()
        site.broker.set_memory_alarm(True)
        daemon.wait_log("blocked publishing because of an alarm: low on memory")
        trial.hold(daemon)
        site.broker.set_memory_alarm(False)
        trial.wait_flowing(daemon)


def test_a_full_database(site):
    with Trial(site, "Database full") as trial:
        daemon = trial.start()
        with full_disk(site):
            daemon.wait_log(FULL_DISK)
            daemon.wait_ready(False)
            trial.hold(daemon)
        daemon.wait_ready()


@full_only
def test_a_read_only_database(site):
    with Trial(site, "Database read-only") as trial:
        daemon = trial.start()
        with read_only(site.postgres):
            daemon.wait_log("read-only transaction")
            daemon.wait_ready(False)
            trial.hold(daemon)
        daemon.wait_ready()


@full_only
def test_a_snapshot_is_held_open(site):
    with old_snapshot(site.postgres), Trial(site, "A snapshot open for the whole run") as trial:
        trial.start()
        time.sleep(25)
    record_figure("Lateness with a snapshot open, p99",
                  max(report.late_ms.p99 for report in trial.reports.values()), "ms")


@full_only
def test_the_intake_queue_is_deleted(site):
    with Trial(site, "Intake queue deleted", 1, victim="plain") as trial:
        daemon = trial.start(**RARE_SCANS)
        flow = trial.flows["plain"]
        # What is in a queue goes with it, and so does what is published before it is back.
        with flow.paused():
            time.sleep(1)
            flow.route.wait_acked()
            site.client.channel.queue_delete(flow.route.intake_queue)
            daemon.wait_log("intake of route plain: .*(cancel|delet)")
            trial.hold(daemon)
            daemon.wait_ready()
        trial.wait_flowing(daemon)


def test_the_target_is_deleted(site):
    with Trial(site, "Target exchange deleted", 1, victim="plain") as trial:
        daemon = trial.start(**RARE_SCANS)
        flow = trial.flows["plain"]
        site.client.channel.exchange_delete(flow.route.target)
        daemon.wait_log("target of route plain: NOT_FOUND")
        trial.hold(daemon)
        flow.declare_target()


@full_only
def test_a_permission_is_revoked(site):
    login = f"{site.name}-daemon"
    with Trial(site, "Permission to write to a target revoked", 2, victim="plain") as trial:
        daemon = trial.start(amqp={"url": site.broker.add_user(login)}, **RARE_SCANS)
        target = re.escape(trial.flows["plain"].route.target)
        site.broker.set_permissions(login, write=f"^(?!{target}$)")
        # An open channel goes on for up to a minute with the permissions that it has used.
        site.broker.close_connections(login)
        trial.shared_failures = 1
        daemon.wait_log("target of route plain: ACCESS_REFUSED")
        trial.hold(daemon)
        site.broker.set_permissions(login)


@full_only
def test_a_full_queue_rejects_publishes(site):
    with Trial(site, "Consumer's `reject-publish` queue full", victim="plain",
               queue_type="classic") as trial:
        daemon = trial.start()
        site.broker.ctl("set_policy", site.name, re.escape(trial.flows["plain"].route.queue),
                        json.dumps({"max-length": 0, "overflow": "reject-publish"}))
        daemon.wait_log("route plain: .*a queue is full")
        trial.wait_flowing(daemon, ["keyed", "fed"])
        site.broker.ctl("clear_policy", site.name)


@full_only
def test_the_plugin_is_disabled(site):
    with Trial(site, "Plugin disabled, then enabled", 1, victim="fed") as trial:
        daemon = trial.start(**RARE_SCANS)
        site.broker.set_plugin_enabled(False)
        daemon.wait_log("the plugin at .* cannot be used")
        trial.hold(daemon)
        since = len(daemon.log)
        site.broker.set_plugin_enabled(True)
        daemon.wait_log("feeding the plugin", since)


def test_the_plugins_table_is_wiped(site):
    with Trial(site, "Plugin's table wiped", 1, victim="fed") as trial:
        daemon = trial.start()
        site.broker.plugin_forget()
        daemon.wait_log("no receipt came from the plugin")


@full_only
def test_the_clock_steps_back_and_forward_again(site, tmp_path):
    """It is never ahead of the true time, so the load generator can judge what is early."""
    clock = SteppedClock(tmp_path)
    with Trial(site, "Clock stepped 2 s back, then forward") as trial:
        for flow in trial.flows.values():
            flow.options["absolute"] = True
        daemon = trial.start(env=clock.env)
        for offset, direction in ((-2, "back"), (0, "forward")):
            clock.set_offset(offset)
            daemon.wait_log(f"the clock has stepped {direction}")
            trial.hold(daemon)
            trial.wait_flowing(daemon)


def test_timers_follow_the_wall_clock(site, tmp_path):
    clock, route = SteppedClock(tmp_path), site.route()
    site.start(env=clock.env, tiers="2s", scan_interval="1s")
    due_ms = now_ms() + 4000
    route.publish(b"tiered", due_ms=due_ms)
    route.publish(b"keyed", due_ms=due_ms, headers={"x-delay-key": "k"})
    sleep_until(due_ms - 2500)
    route.publish(b"stored", due_ms=due_ms)
    clock.set_offset(-3600)
    sleep_until(due_ms)
    holds_for(lambda: not route.deliveries, 1.5, "they wait for the clock")

    route.publish(b"next hour", due_ms=due_ms + 3_600_000)
    clock.set_offset(0)
    assert {each.body for each in route.expect(3)} == {b"tiered", b"keyed", b"stored"}
    clock.set_offset(3600)
    assert route.wait(4)[3].body == b"next hour"
