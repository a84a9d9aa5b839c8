"""Awkward input is delivered intact or failed with a reason, within a cap on memory and time."""

import json
import struct

import pytest

from bench.load import Load
from bench.meter import peak_resident_mb
from chaos.database import FULL_DISK, full_disk
from chaos.scale import FULL, full_only, record_figure, sized
from harness import Field, field, wait_until

MB = 1 << 20
CAP_MB = 256
BATCH = "application/vnd.delayd.batch+json"


def start_capped(site, cap_mb=CAP_MB, **settings):
    """A daemon that dies if it takes more memory. ASan reserves too much for a limit of the OS."""
    cap = ({"wrapper": ["prlimit", f"--data={cap_mb * MB}"]} if FULL else
           {"env": {"ASAN_OPTIONS": f"hard_rss_limit_mb={cap_mb + 128}:quarantine_size_mb=16"}})
    return site.start(**cap, **settings)


def fanout_route(site, name="orders", **settings):
    route = site.route(name, declare=False, **settings)
    route.declare_target("fanout", delayed=settings.get("plugin", False))
    route.bind()
    return route


def wait_settled(route, count):
    """Returns the deliveries and the failures, once there are `count` of them together."""
    wait_until(lambda: len(route.deliveries) + len(route.failed()) >= count,
               f"{count} messages to be delivered or failed")
    route.wait_pending(0)
    deliveries, failures = route.deliveries, route.failed()
    assert len(deliveries) + len(failures) == count
    return deliveries, failures


def assert_never_reconnected(daemon):
    assert "lost the broker" not in daemon.log and "lost PostgreSQL" not in daemon.log


@full_only
def test_a_body_of_the_brokers_maximum(site):
    size = int(site.broker.eval("application:get_env(rabbit, max_message_size, 0)"))
    route = site.route()
    daemon = start_capped(site, CAP_MB + 6 * size // MB)
    bodies = [b"", bytes(range(256)) * (size // 256), b"after"]
    for body in bodies:
        route.publish(body, delay_ms=1000)
    wait_settled(route, 3)
    intact = sorted(each.body for each in route.expect(3)) == sorted(bodies)
    assert intact
    assert_never_reconnected(daemon)
    record_figure(f"Peak memory with one body of {size // MB} MB",
                  peak_resident_mb(daemon.process), "MB")


@full_only
def test_a_flood_of_large_bodies(site):
    """Four times the cap waits first in the intake, then in PostgreSQL, and is then due at once."""
    count, route = 4 * CAP_MB, site.route(declare=False)
    route.declare_target()
    site.client.channel.queue_declare(route.queue, durable=True)
    site.client.channel.queue_bind(route.queue, route.target, "#")
    daemon = start_capped(site)
    daemon.ctl("pause", route.name)
    with Load(site.broker.url(), route.intake, queue=route.queue, count=count, size=MB,
              window=16) as load:
        with full_disk(site):
            assert load.wait_published().confirmed == count
            daemon.wait_log(FULL_DISK)
        route.wait_acked()
        daemon.ctl("resume", route.name)
        report = load.wait()
    assert (report.received, report.corrupt, report.duplicates) == (count, 0, 0)
    assert_never_reconnected(daemon)
    record_figure(f"Peak memory in a flood of {count:,} bodies of 1 MB",
                  peak_resident_mb(daemon.process), "MB", CAP_MB)


def nested(kind, depth):
    value = field("V")
    for _ in range(depth):
        value = field("A", [value]) if kind == "A" else field("F", {"": value})
    return value


@pytest.mark.parametrize("way", sized(["tier"], ["tier", "plugin"]))
def test_bytes_that_are_not_text_and_very_deep_headers(site, way):
    route = fanout_route(site, plugin=way == "plugin", use_tiers=way == "tier")
    daemon = start_capped(site, tiers="1s", scan_interval="1s")
    messages = [
        {"routing_key": b"\xff\xfe\x00\xc3"}, {"routing_key": b"\xff" * 255},
        {"headers": {"\udcff\udcfe": field("I", 1), "\udcc3" * 255: field("V"), "": field("V")}},
        {"headers": {"deep": nested("F", 10_000)}}, {"headers": {"deep": nested("A", 10_000)}},
        {"headers": {str(number): field("V") for number in range(10_000)}},
    ]
    for number, message in enumerate(messages):
        route.publish(str(number), delay_ms=2500, **message)

    for delivery in route.expect(len(messages)):
        message = messages[int(delivery.body)]
        assert delivery.routing_key == message.get("routing_key", "")
        assert message.get("headers", {}).items() <= delivery.fields.items()
    assert_never_reconnected(daemon)


def test_headers_around_the_size_of_a_frame(site):
    """A redelivery adds a header, which takes the fullest of these past frame_max."""
    route = site.route()
    daemon = start_capped(site)
    frame_max = int(site.broker.eval("application:get_env(rabbit, frame_max, 0)"))
    sizes = range(frame_max - 160, frame_max - 38, 3)
    with full_disk(site):
        route.publish(b"0", headers={"filler": field("x", b"")})
        for size in sizes:
            route.publish(str(size), headers={"filler": field("x", bytes(size))})
        daemon.wait_log(FULL_DISK)
        daemon.kill()
    daemon.start()

    deliveries, failures = wait_settled(route, len(sizes) + 1)
    assert len(deliveries) > 1 and failures
    assert all(each.fields["filler"] == field("x", bytes(int(each.body))) for each in deliveries)
    assert all("frame_max" in row.reason and bytes(int(row.body)) in row.properties
               for row in failures)
    assert_never_reconnected(daemon)


def test_input_past_each_limit_is_refused_within_the_cap(site):
    route = site.route()
    daemon = start_capped(site)

    def batch(body, **properties):
        return {"body": body, "content_type": BATCH, **properties}
    group = {"x-delay-group": "g", "x-delay-seq": 1}
    past_limits = {
        "at most 1048576 bytes": batch(json.dumps([{"body": "x" * 8 * MB}])),
        "at most 10000 records": batch(json.dumps([{}] * 250_000)),
        "what they inherit": batch(json.dumps([{}] * 10_000), headers={"big": "x" * 100_000}),
        "record 1": batch('[{"headers":' + '{"a":' * 150_000 + "1" + "}" * 150_001 + "]"),
        "x-delay-key must be": {"headers": {"x-delay-key": "k" * 100_000}},
        "x-delay-size must be": {"headers": {**group, "x-delay-size": 2 ** 62}},
        "x-delay-until": {"headers": {"x-delay-until": "9" * 100_000}},
        "max_delay": {"headers": {"x-delay": Field("d", struct.pack(">d", 1e308))}},
    }
    for message in past_limits.values():
        route.publish(**message)
    route.publish(**batch(json.dumps([{}] * 10_000)))

    reasons = [row.reason for row in route.wait_failed(len(past_limits))]
    assert [part for part in past_limits if not any(part in reason for reason in reasons)] == []
    route.expect(10_000)
    assert_never_reconnected(daemon)


def test_damaged_and_later_bundles_are_kept(site):
    route, channel = site.route(), site.client.channel
    daemon = start_capped(site, tiers="1s, 1h", scan_interval="1s")
    route.publish(b"payload", delay_ms=7_200_000)
    bundle = wait_until(lambda: channel.basic_get(f"{site.name}.tier.1h", auto_ack=True)[2])
    spoiled = {
        bundle.replace(b"payload", b"pAyload"): "checksum is wrong",
        bundle[:-1]: "checksum is wrong",
        bundle[:10]: "cut short",
        b"": "does not begin like one",
        bundle[:4] + b"\x02" + bundle[5:]: "version 2",
    }
    for body in (*spoiled, bundle):
        site.client.publish("", body, f"{site.name}.tier.1s")

    def failures():
        return site.sql("SELECT body, reason FROM failed")
    wait_until(lambda: len(failures()) == len(spoiled), lambda: f"five failures: {failures()}")
    assert {row.body for row in failures()} == set(spoiled)
    assert all(spoiled[row.body] in row.reason and row.reason in daemon.log for row in failures())
    wait_until(lambda: site.client.depth(f"{site.name}.tier.1h") == 1, "the sound one to go on")
    assert not route.deliveries
