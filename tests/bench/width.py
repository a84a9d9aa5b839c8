"""Other shapes of work: body sizes, many routes, TLS, each feature, and none at all."""

import contextlib
import time

from harness import now_ms

from .contenders import Ceiling, Delayd
from .measures import ONE_ROUTE, measure_ceiling, measure_flow
from .rows import Row, up_to

# Short, since the intake has the broker to itself for this long, and that time is not counted.
DELAY_MS = 50
SLOT_MS = 1000

# A figure's name, its words, the number of routes, the count and the size.
SHAPES = [
    ("plain", "256-byte bodies on one route", 1, 50_000, 256),
    ("tiny", "16-byte bodies", 1, 50_000, 16),
    ("4kb", "4 KB bodies", 1, 20_000, 4096),
    ("1mb", "1 MB bodies", 1, 200, 2**20),
    ("routes", "200 routes", 200, 20_000, 256),
]


def _measure_shapes(rig):
    for figure, _, route_count, count, size in SHAPES:
        routes = {f"r{number}": {} for number in range(route_count)}
        options = {"size": size, "window": min(2000, 2**25 // size)}
        with rig.step(figure), Ceiling(rig, routes) as ceiling:
            measure_flow(ceiling, f"ceiling.{figure}", rig.scaled(count), **options)
        with rig.step(figure), Delayd(rig, routes) as delayd:
            measure_flow(delayd, f"delayd.{figure}", rig.scaled(count), delay_ms=DELAY_MS,
                         **options)


def _measure_features(rig):
    count, ca_file = rig.scaled(50_000), rig.authority.ca_file
    with rig.step("TLS"), Delayd(
            rig, ONE_ROUTE, amqp={"url": rig.broker.url(tls=True), "ca_file": ca_file},
            postgres={"url": rig.postgres.url(host="localhost")
                      + f"?sslmode=verify-full&sslrootcert={ca_file}"}) as delayd:
        measure_flow(delayd, "tls", count, delay_ms=DELAY_MS)
    with rig.step("keys and groups"), Delayd(rig, ONE_ROUTE) as delayd:
        measure_flow(delayd, "keyed", count, delay_ms=DELAY_MS, keys=1)
        measure_flow(delayd, "grouped", rig.scaled(10_000), delay_ms=DELAY_MS, group=10)
    with rig.step("retries"), Delayd(rig, {"main": {"backoff": "1s"}}) as delayd:
        measure_flow(delayd, "retried", rig.scaled(20_000), retry_ms=1000)
    with rig.step("lane"), Delayd(rig, {"main": {"priority_lane": f"{SLOT_MS}ms"}}) as delayd:
        report = delayd.load(count=1000, rate=1000, delay_ms=2 * SLOT_MS,
                             spread_ms=3 * SLOT_MS).wait()
        rig.record("lane", report.late_ms.max, report)


def _measure_outbox(delayd):
    """The longest time from a commit to the arrival of its message, which was due at once."""
    collector = delayd.site.collect(delayd.site.routes["main"].queue)
    waits_ms = []
    with contextlib.closing(delayd.rig.postgres.connect(schema=delayd.site.name)) as connection:
        for number in range(1, 21):
            # Uneven pauses, so that the commits fall at every phase of the daemon's polling.
            time.sleep(number * 0.011)
            connection.cursor().execute("SELECT schedule('main', 'load', 'body', now())")
            connection.commit()
            committed_ms = now_ms()
            waits_ms.append(collector.wait(number)[-1].received_ms - committed_ms)
    collector.close()
    delayd.rig.record("outbox", max(waits_ms))


def _measure_idle(delayd):
    rig = delayd.rig

    def transactions():
        return rig.postgres.sql("SELECT xact_commit FROM pg_stat_database WHERE datname = %s",
                                rig.postgres.database, database="postgres")[0][0]
    # PostgreSQL publishes its counts up to a second late.
    time.sleep(1.5)
    seconds, before, meter = rig.scaled(10, least=2), transactions(), delayd.meter()
    time.sleep(seconds)
    rig.record("idle.cpu", meter.microseconds_each(seconds)["delayd"] / 1000)
    rig.record("idle.queries", (transactions() - before) / seconds)


def run_width(rig):
    measure_ceiling(rig)
    with rig.step("idle and outbox"), Delayd(rig, ONE_ROUTE) as delayd:
        _measure_idle(delayd)
        _measure_outbox(delayd)
    _measure_features(rig)
    _measure_shapes(rig)


WIDTH_ROWS = [
    *(Row(f"In and out at once: {words}", "/s", f"delayd.{figure}", f"ceiling.{figure}")
      for figure, words, *_ in SHAPES),
    *(Row(f"In and out at once: {words}", "/s", figure, "delayd.plain", peer_label="plain")
      for figure, words in [("tls", "TLS from delayd to both servers"), ("keyed", "with keys"),
                            ("grouped", "in groups of 10"),
                            ("retried", "each rejected once and retried")]),
    Row("Worst lateness in a priority lane with 1 s slots", "ms", "lane", target=up_to(SLOT_MS)),
    Row("Worst time from a SQL commit to the consumer", "ms", "outbox", target=up_to(250)),
    Row("An idle daemon's CPU time each second", "ms", "idle.cpu"),
    Row("An idle daemon's transactions", "/s", "idle.queries"),
]
