"""A million messages with long delays: the ways in, and what it costs to hold them."""

from types import SimpleNamespace

from harness import now_ms, wait_until

from .contenders import PATIENCE_S, Delayd, Plugin
from .measures import (
    ONE_ROUTE, count_faults_in_store, measure_ceiling, measure_intake, measure_steady, per_second,
    time_restart)
from .meter import resident_mb, shared_out_mb
from .rig import HOUR_MS
from .rows import Row, at_least, times_lower, up_to

FOR_THE_STORE = {"delay_ms": HOUR_MS, "spread_ms": HOUR_MS}
FOR_THE_TIERS = {"delay_ms": 3 * HOUR_MS, "spread_ms": 45 * HOUR_MS}
BROKER_STOP_MS = 3000


def measure_holding(delayd):
    """What a backlog that is already stored does to lateness, restarts and memory."""
    rig = delayd.rig
    measure_steady(delayd, "delayd.steady")
    rig.record("delayd.restart", *time_restart(delayd))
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
    empty_s, _ = time_restart(plugin, BROKER_STOP_MS)
    empty_mb = resident_mb(rig.broker.process)
    measure_intake(plugin, "plugin.intake", count, **FOR_THE_STORE)
    measure_steady(plugin, "plugin.steady")
    rig.record("plugin.memory", resident_mb(rig.broker.process) - empty_mb)
    full_s, report = time_restart(plugin, BROKER_STOP_MS)
    rig.record("plugin.restart", full_s - empty_s, report, empty_s=empty_s)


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
        with rig.step("plugin"), Plugin(rig, ONE_ROUTE) as plugin:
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
