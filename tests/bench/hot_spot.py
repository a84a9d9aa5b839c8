"""Many messages due at one instant, with a trickle on another route."""

import threading
from collections import namedtuple

from harness import now_ms, sleep_until

from .contenders import Ceiling, Delayd, Plugin
from .measures import ONE_ROUTE, measure_ceiling, measure_flow, per_second
from .rows import Row, at_least, at_most, times_lower

TRICKLE = {"count": 360_000, "rate": 200}
TRICKLE_DELAY_MS = 500
STEP_MS = 100
CAPACITY = 100_000
WINDOW = 2000
ATTEMPTS = 3

# The shares of the ceiling at which intake is assumed to run, until it has been measured.
DELAYD_SHARE = 0.6
FEEDING_SHARE = 0.45
PLUGIN_SHARE = 0.2

Spot = namedtuple("Spot", "figure count load has_trickle", defaults=[{}, True])


def _lead_ms(rig, spot, guessed_rate):
    earlier = rig.results.median(f"{rig.workload}.{spot.figure}.intake")
    rate = earlier["value"] if earlier else guessed_rate
    return round(1.25 * spot.count * 1000 / rate) + 2 * TRICKLE_DELAY_MS


def _deliver(contender, spot, hot, due_ms, excused_ms):
    rig = contender.rig
    sleep_until(due_ms - TRICKLE_DELAY_MS)
    trickle = spot.has_trickle and contender.load(
        "other", **TRICKLE, delay_ms=TRICKLE_DELAY_MS, series_ms=STEP_MS)
    meter = contender.meter()
    report = hot.wait()
    cpu_us = meter.microseconds_each(report.published)
    lines = {"hot spot": report.series}
    if trickle:
        trickle.stop_publishing()
        other = trickle.wait()
        rig.record(f"{spot.figure}.other", other.late_ms.p99, other)
        lines["another route"] = other.series
    report.duplicates += contender.count_stragglers("main")
    rig.record(f"{spot.figure}.rate",
               per_second(report.received, due_ms + excused_ms, report.last_arrival_ms), report,
               cpu_us=cpu_us)
    rig.record(f"{spot.figure}.p99", report.late_ms.p99 - excused_ms, report, cpu_us=cpu_us,
               excused_ms=excused_ms, start_ms=due_ms, lines=lines)


def _try_hot_spot(contender, spot, lead_ms):
    """Returns None, or the time that intake took if that was too long for `lead_ms`."""
    figure, count, due_ms = spot.figure, spot.count, now_ms() + lead_ms
    meter = contender.meter()
    hot = contender.load("main", count=count, due_ms=due_ms, series_ms=STEP_MS, window=WINDOW,
                         **contender.one_instant, **spot.load)
    # The plugin slows as it fills, so no lead is sure to do for a million, and each try is long.
    cut_off = threading.Timer(0.95 * (lead_ms - 2 * TRICKLE_DELAY_MS) / 1000, hot.stop_publishing)
    cut_off.daemon = True
    if isinstance(contender, Plugin) and contender.rig.workload == "mission":
        cut_off.start()
    report = contender.wait_stored(hot)
    cut_off.cancel()
    if report.published < count:
        contender.rig.note(f"the plugin took in only {report.published:,} before the due time, "
                           "so its figures are for those")
        count = report.published
    if report.stored_ms > due_ms - TRICKLE_DELAY_MS:
        return report.stored_ms - report.first_publish_ms
    contender.rig.record(f"{figure}.intake",
                         per_second(count, report.first_publish_ms, report.stored_ms), report,
                         cpu_us=meter.microseconds_each(count))
    if contender.routes["main"].get("plugin"):
        # The plugin is fullest just before the instant. Counting takes a moment.
        sleep_until(due_ms - 2 * TRICKLE_DELAY_MS)
        contender.rig.record("fed", contender.broker.plugin_held(
            contender.site.routes["main"].target))
    # The plugin knows only x-delay, which starts when it gets to a message. The average time that
    # a publish waited for that (Little's law) is not held against it.
    waited_ms = (report.last_confirm_ms - report.first_publish_ms) * min(0.5, WINDOW / count)
    _deliver(contender, spot, hot, due_ms, waited_ms if isinstance(contender, Plugin) else 0)
    return None


def _measure(rig, spot, kind, guessed_rate, route=None, **settings):
    with rig.step(spot.figure):
        lead_ms = _lead_ms(rig, spot, guessed_rate)
        for _ in range(ATTEMPTS):
            with kind(rig, {"main": route or {}, "other": {}}, **settings) as contender:
                took_ms = _try_hot_spot(contender, spot, lead_ms)
            if took_ms is None:
                return
            lead_ms = round(1.5 * max(lead_ms, took_ms))
            print(f"{spot.figure}: intake ran into the due time; trying {lead_ms} ms ahead",
                  flush=True)
        raise RuntimeError("intake never ended before the due time")


def _measure_broker_share(rig, count):
    """What delayd's headers, and then a trickle too, cost the broker without delayd."""
    with Ceiling(rig, ONE_ROUTE) as plain:
        measure_flow(plain, "headers", count, linger_ms=0, as_delivered=1)
    # A delayed trickle crosses two queues.
    with Ceiling(rig, {"main": {}, "intake": {}, "other": {}}) as plain:
        trickles = [plain.load(name, **TRICKLE) for name in ("intake", "other")]
        sleep_until(now_ms() + TRICKLE_DELAY_MS)
        measure_flow(plain, "beside", count, name="main", linger_ms=0, as_delivered=1)
        for trickle in trickles:
            trickle.stop_publishing()
            trickle.wait()


def run_hot_spot(rig):
    count, ceiling = rig.scaled(100_000), measure_ceiling(rig)
    # The ceiling has the broker to itself, so what is compared with it has too.
    _measure(rig, Spot("alone", count, has_trickle=False), Delayd, ceiling * DELAYD_SHARE)
    _measure_broker_share(rig, count)
    rate = min(rig.samples("alone.intake"), default=ceiling * DELAYD_SHARE)
    _measure(rig, Spot("delayd", count), Delayd, rate)
    _measure(rig, Spot("merged", count), Delayd, rate, route={"merge": 500})
    _measure(rig, Spot("keyed", count, load={"keys": 1}), Delayd, rate * 0.7)
    if rig.wants_plugin_peer():
        _measure(rig, Spot("plugin", count), Plugin, ceiling * PLUGIN_SHARE)


def run_mission(rig):
    if not rig.has_plugin():
        return
    count, ceiling = rig.scaled(1_000_000), measure_ceiling(rig)
    rig.record("capacity", rig.scaled(CAPACITY))
    _measure(rig, Spot("delayd", count), Delayd, ceiling * FEEDING_SHARE, route={"plugin": True},
             plugin={"capacity": rig.scaled(CAPACITY)})
    if rig.wants_plugin_peer():
        _measure(rig, Spot("plugin", count), Plugin, ceiling * PLUGIN_SHARE)


HOT_SPOT_ROWS = [
    Row("Take in 100,000 that share one due time", "/s", "delayd.intake", "plugin.intake",
        at_least(2)),
    Row("Deliver 100,000 due at one instant", "/s", "alone.rate", "ceiling", at_least(0.85)),
    Row("The same, against a ceiling whose messages have delayd's three headers", "/s",
        "alone.rate", "headers", peer_label="ceiling"),
    Row("The same, beside another route's 200/s, as in the rows below", "/s", "delayd.rate",
        "ceiling"),
    Row("The same, against a ceiling with those headers and that trickle", "/s", "delayd.rate",
        "beside", peer_label="ceiling"),
    Row("Their p99 lateness", "ms", "delayd.p99", "plugin.p99"),
    Row("The same, with merge = 500", "ms", "merged.p99", "plugin.p99", times_lower(5)),
    Row("p99 of another route's 200/s meanwhile", "ms", "delayd.other", "plugin.other",
        times_lower(10)),
    Row("Take in 100,000 with keys", "/s", "keyed.intake", "delayd.intake", at_least(0.7),
        peer_label="no keys"),
    Row("Deliver 100,000 with keys", "/s", "keyed.rate", "delayd.rate", at_least(0.7),
        peer_label="no keys"),
]

MISSION_ROWS = [
    Row("Take in a million with one due time, plugin = yes", "/s", "delayd.intake",
        "plugin.intake"),
    Row("Deliver them", "/s", "delayd.rate", "plugin.rate"),
    Row("Their p99 lateness", "ms", "delayd.p99", "plugin.p99"),
    Row("p99 of another route's 200/s meanwhile", "ms", "delayd.other", "plugin.other"),
    Row("Held by the plugin at the instant", "", "fed", "capacity", at_most(1)),
]
