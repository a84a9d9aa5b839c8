"""A million messages with long delays: the ways in, and what it costs to hold them."""

from types import SimpleNamespace

from harness import now_ms, sleep_until, wait_until

from .contenders import PATIENCE_S, Delayd, Plugin
from .measures import (
    ONE_ROUTE, count_faults_in_store, measure_ceiling, measure_intake, measure_steady, per_second)
from .meter import resident_mb, shared_out_mb
from .rig import HOUR_MS
from .rows import Row, at_least, times_lower, up_to

FOR_THE_STORE = {"delay_ms": HOUR_MS, "spread_ms": HOUR_MS}
FOR_THE_TIERS = {"delay_ms": 3 * HOUR_MS, "spread_ms": 45 * HOUR_MS}
STOP_MS = 1500


def _measure_restart(delayd):
    """From the start to the first of some messages that fell due while it was stopped."""
    due_ms = now_ms() + STOP_MS
    load = delayd.load("main", count=10, due_ms=due_ms, absolute=1)
    delayd.wait_stored(load)
    delayd.stop()
    sleep_until(due_ms)
    started_ms = now_ms()
    delayd.daemon.start()
    report = load.wait()
    assert report.first_arrival_ms > started_ms, "the messages were delivered before the stop"
    delayd.rig.record("delayd.restart", (report.first_arrival_ms - started_ms) / 1000, report)


def _time_broker_restart(plugin):
    """Seconds from the start until the plugin delivers one of a trickle of messages.

    What it fires while the broker boots never reaches a quorum queue, so a single instant would
    not do.
    """
    site, queue = plugin.site, plugin.site.routes["probe"].queue
    site.client.channel.queue_purge(queue)
    plugin.load("probe", consume=False, count=3000, delay_ms=STOP_MS, spread_ms=120_000).wait()
    plugin.broker.stop()
    started_ms = now_ms()
    plugin.broker.start()
    wait_until(lambda: site.client.depth(queue), "the plugin to deliver", interval=0.02)
    return (now_ms() - started_ms) / 1000


def measure_holding(delayd):
    """What a backlog that is already stored does to lateness, restarts and memory."""
    rig = delayd.rig
    measure_steady(delayd, "delayd.steady")
    _measure_restart(delayd)
    rig.record("delayd.memory", delayd.peak_mb())
    rig.record("postgres.memory", shared_out_mb(rig.postgres.process))
    rig.record("postgres.disk", delayd.table_mb())


def _measure_sql(delayd, count):
    meter, start_ms = delayd.meter(), now_ms()
    delayd.site.sql(
        """SELECT count(schedule('main', 'load', convert_to(rpad(n::text, 256, md5('')), 'UTF8'),
                                 now() + (1 + random()) * interval '1 hour'))
           FROM generate_series(1, %s) n""", count)
    delayd.rig.record("sql.commit", per_second(count, start_ms, now_ms()))
    delayd.wait_received(count)
    wait_until(lambda: not delayd.site.sql("SELECT 1 FROM outbox LIMIT 1"), "the outbox to empty",
               PATIENCE_S)
    rate, cpu_us = per_second(count, start_ms, now_ms()), meter.microseconds_each(count)
    report = SimpleNamespace(published=count, confirmed=count)
    count_faults_in_store(delayd, report)
    delayd.rig.record("sql.intake", rate, report, cpu_us=cpu_us)


def _measure_plugin(plugin, count):
    rig = plugin.rig
    # This restart also gives back the memory that earlier steps left the broker with.
    empty_s = _time_broker_restart(plugin)
    rig.broker.plugin_forget()
    empty_mb = resident_mb(rig.broker.process)
    measure_intake(plugin, "plugin.intake", count, **FOR_THE_STORE)
    measure_steady(plugin, "plugin.steady")
    rig.record("plugin.memory", resident_mb(rig.broker.process) - empty_mb)
    rig.record("plugin.restart", _time_broker_restart(plugin) - empty_s, empty_s=empty_s)


def run_million(rig):
    count = rig.scaled(1_000_000)
    measure_ceiling(rig)
    with rig.step("store"), Delayd(rig, ONE_ROUTE) as delayd:
        measure_intake(delayd, "delayd.intake", count, **FOR_THE_STORE)
        measure_holding(delayd)
    with rig.step("tiers"), Delayd(rig, ONE_ROUTE) as delayd:
        measure_intake(delayd, "tiers.intake", count, **FOR_THE_TIERS)
    with rig.step("batches"), Delayd(rig, ONE_ROUTE) as delayd:
        measure_intake(delayd, "batch.intake", count, batch=1000, window=16, **FOR_THE_STORE)
    with rig.step("SQL"), Delayd(rig, ONE_ROUTE) as delayd:
        _measure_sql(delayd, count)
    if rig.wants_plugin_peer():
        with rig.step("plugin"), Plugin(rig, {"main": {}, "probe": {}}) as plugin:
            _measure_plugin(plugin, count)


MILLION_ROWS = [
    Row("Take in a million with spread delays, into the store", "/s", "delayd.intake",
        "plugin.intake", at_least(1)),
    Row("The same, against the ceiling", "/s", "delayd.intake", "ceiling", at_least(0.7)),
    Row("The same, into the tiers", "/s", "tiers.intake", "plugin.intake", at_least(1)),
    Row("The same, in batches of 1,000", "/s", "batch.intake", "plugin.intake", at_least(3)),
    Row("The same, by one SQL statement: until it commits", "/s", "sql.commit", "plugin.intake",
        at_least(2)),
    Row("The same, until the outbox is drained too", "/s", "sql.intake", "plugin.intake",
        at_least(2)),
    Row("p99 of 1,000/s with a million pending", "ms", "delayd.steady", "plugin.steady",
        times_lower(2)),
    Row("The same, against the limit", "ms", "delayd.steady", target=up_to(20)),
    Row("Memory with a million pending", "MB", "delayd.memory", "plugin.memory", up_to(100)),
    Row("PostgreSQL's memory, shared buffers included", "MB", "postgres.memory"),
    Row("PostgreSQL's table and indexes", "MB", "postgres.disk"),
    Row("Delivering again after a restart (plugin: beyond an empty broker's)", "s",
        "delayd.restart", "plugin.restart", up_to(2)),
]
