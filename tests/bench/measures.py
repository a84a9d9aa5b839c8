"""Measurements that several workloads make, on any contender."""

import os

from .contenders import Ceiling

ONE_ROUTE = {"main": {}}


def per_second(count, start_ms, end_ms):
    return count * 1000 / (end_ms - start_ms)


def measure_flow(contender, figure, count, **options):
    """Publishes flat out while consuming. The time that a message must wait does not count."""
    meter = contender.meter()
    report = contender.load(count=count, **options).wait()
    waited_ms = options.get("delay_ms", 0) + options.get("retry_ms", 0)
    rate = per_second(report.received, report.first_publish_ms + waited_ms, report.last_arrival_ms)
    contender.rig.record(figure, rate, report, cpu_us=meter.microseconds_each(count))
    return rate


def measure_ceiling(rig):
    with Ceiling(rig, ONE_ROUTE) as ceiling:
        # A broker that has just started is slower.
        ceiling.load(count=rig.scaled(20_000), linger_ms=0).wait()
        return measure_flow(ceiling, "ceiling", rig.scaled(100_000), linger_ms=0)


def count_faults_in_store(contender, report):
    held = contender.count_held("main")
    report.lost = max(0, report.confirmed - held)
    report.duplicates = max(0, held - report.published)


def measure_intake(contender, figure, count, **options):
    """From the first publish until all are stored. They stay pending."""
    meter = contender.meter()
    report = contender.wait_stored(contender.load("main", consume=False, count=count, **options))
    cpu_us = meter.microseconds_each(count)
    count_faults_in_store(contender, report)
    contender.rig.record(figure, per_second(count, report.first_publish_ms, report.stored_ms),
                         report, cpu_us=cpu_us)


def measure_steady(contender, figure):
    count = contender.rig.scaled(10_000, least=1000)
    # The kernel would write the backlog out at some moment of its own, and stall every fsync.
    os.sync()
    meter = contender.meter()
    report = contender.load("main", count=count, rate=1000, delay_ms=500, spread_ms=500).wait()
    contender.rig.record(figure, report.late_ms.p99, report, late_ms=report.late_ms,
                         cpu_us=meter.microseconds_each(count))
