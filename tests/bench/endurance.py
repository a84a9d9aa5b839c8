"""A long, steady run. An old snapshot keeps PostgreSQL from vacuuming for most of it."""

import contextlib
import statistics
from types import SimpleNamespace

from harness import now_ms, sleep_until

from .contenders import Ceiling, Delayd
from .measures import ONE_ROUTE, measure_ceiling, per_second
from .meter import resident_mb
from .rig import MINUTE_MS
from .rows import Row, at_least, at_most, up_to

# The run is watched in tenths.
SNAPSHOT_TENTHS = 7
# Published singly, each would cross two queues, which at half the ceiling is all the broker can do.
BATCH = 100
# Plain messages through the same broker show how much of the lateness is the machine's.
PLAIN_RATE = 100
CEILING_READINGS = 5


def _watch(delayd, start_ms, tenth_ms):
    """Returns the readings at the start and at the end of each tenth."""
    readings = []
    with contextlib.closing(delayd.rig.postgres.connect(schema=delayd.site.name)) as snapshot:
        snapshot.set_session(isolation_level="REPEATABLE READ")
        snapshot.cursor().execute("SELECT FROM installation")
        for tenth in range(11):
            sleep_until(start_ms + tenth * tenth_ms)
            readings.append(SimpleNamespace(memory_mb=resident_mb(delayd.daemon.process),
                                            table_mb=delayd.table_mb()))
            print(f"endurance: {tenth}/10 {vars(readings[-1])}", flush=True)
            if tenth == SNAPSHOT_TENTHS:
                snapshot.rollback()
    return readings


def _usual_p99(report, from_ms, until_ms):
    return statistics.median(
        point.p99 for point in report.series if from_ms <= point.at_ms < until_ms)


def run_endurance(rig):
    # One reading can be a third off, and the whole run hangs on it.
    ceiling = statistics.median(measure_ceiling(rig) for _ in range(CEILING_READINGS))
    rate = round(ceiling * rig.options.share)
    tenth_ms = rig.scaled(2 * MINUTE_MS, least=1000)
    watched = {"series_ms": tenth_ms // 20, "timeout_ms": 20 * tenth_ms + 5 * MINUTE_MS}
    with Delayd(rig, ONE_ROUTE) as delayd, Ceiling(rig, ONE_ROUTE) as plain:
        meter, start_ms = delayd.meter(), now_ms()
        load = delayd.load(count=rate * tenth_ms // 100, rate=rate, batch=BATCH, delay_ms=500,
                           spread_ms=500, **watched)
        plain_load = plain.load(count=PLAIN_RATE * tenth_ms // 100, rate=PLAIN_RATE, **watched)
        readings = _watch(delayd, start_ms, tenth_ms)
        load.stop_publishing()
        report, plain_report = load.wait(), plain_load.wait()
        rig.record("asked", rate)
        rig.record("rate", per_second(report.received, start_ms, report.last_arrival_ms - 1000),
                   report, cpu_us=meter.microseconds_each(report.received))
    rig.record("delayd.p99", report.late_ms.p99, report, start_ms=start_ms, readings=readings,
               lines={"lateness": report.series, "plain": plain_report.series})
    rig.record("plain.p99", plain_report.late_ms.p99, plain_report)
    for name, tenth in (("early", 2), ("late", SNAPSHOT_TENTHS), ("after", 10)):
        span_ms = start_ms + (tenth - 1) * tenth_ms, start_ms + tenth * tenth_ms
        rig.record(f"{name}.p99", _usual_p99(report, *span_ms))
        rig.record(f"plain.{name}.p99", _usual_p99(plain_report, *span_ms))
        rig.record(f"{name}.memory", readings[tenth].memory_mb)
        rig.record(f"{name}.growth", readings[tenth].table_mb - readings[tenth - 1].table_mb)


ENDURANCE_ROWS = [
    Row("Rate kept up for 20 minutes", "/s", "rate", "asked", at_least(0.99)),
    Row("The same, against the ceiling", "/s", "rate", "ceiling"),
    Row("p99 lateness over all of it", "ms", "delayd.p99", "plain.p99"),
    Row("Usual p99 in minutes 12 to 14, under a snapshot from minute 0", "ms", "late.p99",
        "early.p99", at_most(2), peer_label="minutes 2 to 4"),
    Row("Usual p99 in minutes 18 to 20", "ms", "after.p99", "early.p99", at_most(2),
        peer_label="minutes 2 to 4"),
    Row("The same for plain messages, in minutes 12 to 14", "ms", "plain.late.p99",
        "plain.early.p99", peer_label="minutes 2 to 4"),
    Row("The same for plain messages, in minutes 18 to 20", "ms", "plain.after.p99",
        "plain.early.p99", peer_label="minutes 2 to 4"),
    Row("Memory at minute 20", "MB", "after.memory", "early.memory", at_most(1.2),
        peer_label="minute 4"),
    Row("Peak memory", "MB", "peak", target=up_to(100)),
    Row("Table growth in minutes 18 to 20, the snapshot closed at 14", "MB", "after.growth",
        "late.growth", at_most(0.1), peer_label="minutes 12 to 14"),
]
