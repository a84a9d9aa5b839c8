"""delayctl's ways of acting, and the route settings that hold messages back."""

import contextlib
import hashlib
import os
import struct

import pika.exceptions
import pytest

from delayctl_support import (
    HOUR_MS, answer, bodies, migrated, records, route_status, wait_held, wait_waiting)
from harness import now_ms, sleep_until, wait_until


def delivered(route, count):
    return [delivery.body for delivery in route.expect(count, quiet=0.5)]


def exists(site, kind, name):
    try:
        getattr(site.client.channel, f"{kind}_declare")(name, passive=True)
    except pika.exceptions.ChannelClosedByBroker:
        return False
    return True


def test_send_cancel_and_reschedule(site):
    route = site.route()
    daemon = site.daemon()
    assert "does not exist until" in daemon.ctl("send", "orders", "x", status=1).stderr
    daemon.start()
    odd_key = os.fsdecode(b"k\xff")
    for key in ("cancelled", "moved", "done", odd_key, odd_key + "2"):
        daemon.ctl("send", "orders", "keyed", "--key", key, "--delay", "1h")
    daemon.ctl("send", "orders", "--key", "done", "--action", "done")
    route.wait_acked()
    assert answer(daemon, "cancel", "orders", "cancelled") == {"cancelled": True}
    assert answer(daemon, "cancel", "orders", "cancelled", status=1) == {"cancelled": False}
    daemon.ctl("cancel", "orders", odd_key + "2")
    daemon.ctl("reschedule", "orders", "unknown", "now", status=1)
    due_ms = now_ms() + 1000
    daemon.ctl("reschedule", "orders", "moved", due_ms)
    daemon.ctl("reschedule", "orders", odd_key, due_ms + 1)
    daemon.ctl("send", "orders", "-", "--at", due_ms + 500, "--routing-key", "a.b", "--header",
               "shop=a=b", "--message-id", "m-1", "--content-type", "text/csv", stdin="1,\0002\n")

    moved, odd, sent = sorted(route.expect(3), key=lambda delivery: delivery.due_ms)
    assert (moved.headers["delayd-key"], moved.due_ms) == ("moved", due_ms)
    assert (odd.headers["delayd-key"], odd.due_ms) == (b"k\xff", due_ms + 1)
    assert (sent.body, sent.routing_key, sent.headers["shop"]) == (b"1,\0002\n", "a.b", "a=b")
    assert (sent.properties.message_id, sent.properties.content_type,
            sent.properties.delivery_mode) == ("m-1", "text/csv", 2)
    assert route.pending() == []


def test_a_pause_survives_a_restart_and_intake_goes_on(site):
    route, other = site.route(), site.route("other")
    daemon = site.start()
    daemon.ctl("pause", "orders")
    daemon.wait(lambda: daemon.status()["routes"]["orders"]["waiting"] == "paused", "the pause")
    route.publish(b"before")
    daemon.restart()
    route.publish(b"after")
    other.publish(b"unaffected")
    wait_held(daemon, route, store=2)
    other.expect(1, quiet=0.5)
    assert route.deliveries == [] and route_status(daemon, route)["waiting"] == "paused"
    daemon.ctl("resume", "orders")
    assert delivered(route, 2) == [b"before", b"after"]


def test_purge_counts_unless_told_reaches_the_tiers_and_can_be_undone(site):
    route, other = site.route(), site.route("other")
    daemon = site.start(tiers="4s", scan_interval="1s")
    due_ms = now_ms() + 7000
    for where in (route, other):
        where.publish(b"tiered", due_ms=due_ms, routing_key="bad")
    route.publish(b"spared", due_ms=due_ms, routing_key="good")
    route.publish(b"stored", due_ms=due_ms, routing_key="bad", headers={"x-delay-key": "k"})
    route.publish(b"member", due_ms=due_ms, routing_key="bad",
                  headers={"x-delay-group": "g", "x-delay-seq": 1, "x-delay-size": 2})
    route.wait_acked()
    [stored_id] = [row.id for row in route.pending("store") if row.key]
    purge = ("purge", "--route", "orders", "--routing-key", "bad")
    assert answer(daemon, *purge)["purged"] == 0 and route.failed() == []
    assert answer(daemon, *purge, "--yes")["purged"] >= 2
    route.publish(b"came later", due_ms=due_ms, routing_key="bad")

    assert sorted(delivered(route, 2)) == [b"came later", b"spared"]
    assert delivered(other, 1) == [b"tiered"]
    assert {row.body: row.reason for row in route.failed()} == dict.fromkeys(
        [b"tiered", b"stored", b"member"], "purged")
    assert answer(daemon, "failed", "retry", "--reason", "purged")["retried"] == 3
    again = {delivery.body: delivery.headers for delivery in route.expect(5, quiet=0.5)}
    assert (again[b"stored"]["delayd-id"], again[b"stored"]["delayd-key"]) == (stored_id, "k")


def test_a_large_purge_with_no_daemon_is_undone_with_due_times_and_order(site):
    route = site.route(use_tiers=False)
    daemon = site.start()
    due_ms = now_ms() + HOUR_MS
    route.publish_many({"body": str(number), "due_ms": due_ms + number % 2}
                       for number in range(2500))
    wait_held(daemon, route, store=2500)
    before = records(daemon, "list")
    daemon.stop()
    assert answer(daemon, "purge")["matching"] == 2500
    assert answer(daemon, "purge", "--yes")["purged"] == 2500
    wait_held(daemon, route, failed=2500)
    daemon.ctl("failed", "retry")
    daemon.start()
    wait_held(daemon, route, store=2500)
    assert records(daemon, "list") == before


def test_purge_waits_for_no_open_transaction_and_the_next_one_ends_its_work(site):
    route = site.route()
    daemon = site.start()
    for key in "abc":
        route.publish(key, delay_ms=HOUR_MS, headers={"x-delay-key": key})
    route.wait_pending(3)
    with contextlib.closing(site.postgres.connect(schema=site.name)) as connection:
        connection.cursor().execute("SELECT cancel('orders', 'a')")
        done = daemon.ctl("purge", "--key", "a", "--key", "b", "--yes", status=1)
        assert "Moved 1 message" in done.stdout and "holds 1 more message" in done.stderr
    daemon.ctl("purge", "--key", "none", "--yes")
    assert (bodies(daemon, "list"), bodies(daemon, "failed", "list")) == (["c"], ["a", "b"])


def test_purge_leaves_the_plugin_alone_and_rules_are_bounded(site):
    route = site.route(plugin=True)
    daemon = site.start()
    route.publish(b"fed", delay_ms=HOUR_MS)
    route.wait_pending(1, "plugin")
    assert "1 matching message in the plugin" in daemon.ctl("purge", "--yes").stdout
    assert "plugin cannot be paused" in daemon.ctl("pause", "orders").stdout
    daemon.stop()
    wait_held(daemon, route, plugin=1)
    site.sql("INSERT INTO purge_rule (filter, last_id, swept)"
             " SELECT '{}', 1, true FROM generate_series(1, 1000)")
    assert "nothing was purged" in daemon.ctl("purge", "--yes", status=1).stderr


def test_an_unroutable_message_fails_and_is_delivered_by_a_retry_once_it_can_be(site):
    route = site.route(declare=False, attempts=2)
    route.declare_target("direct")
    route.bind("bound")
    daemon = site.start()
    route.publish(b"wanted", routing_key="late", headers={"shop": "north"})
    route.publish(b"unwanted", routing_key="never")
    route.wait_failed(2)
    [failed] = records(daemon, "failed", "list", "--routing-key", "late")
    assert failed["attempts"] == 2 and failed["reason"] in daemon.ctl("failed", "list").stdout

    route.bind("late")
    assert answer(daemon, "failed", "retry", "--reason", "something else")["retried"] == 0
    assert answer(daemon, "failed", "retry", "--id", failed["id"])["retried"] == 1
    [delivery] = route.expect(1, quiet=0.5)
    assert (delivery.body, delivery.headers["shop"]) == (b"wanted", "north")
    assert delivery.headers["delayd-id"] == failed["id"]
    assert answer(daemon, "failed", "drop") == {"matching": 1, "dropped": 0}
    assert answer(daemon, "failed", "drop", "--yes") == {"matching": 1, "dropped": 1}
    wait_held(daemon, route)


def test_a_retry_leaves_a_message_whose_key_has_moved_on(site):
    route = site.route()
    daemon = site.start()
    for key in ("current", "replaced", "paid", "paid by SQL"):
        route.publish(key, delay_ms=HOUR_MS, headers={"x-delay-key": key})
    route.wait_pending(4)
    daemon.ctl("purge", "--yes")
    route.publish(headers={"x-delay-key": "paid", "x-delay-action": "done"})
    route.publish(b"newer", delay_ms=HOUR_MS, headers={"x-delay-key": "replaced"})
    route.wait_acked()
    daemon.stop()
    site.sql("SELECT done('orders', 'paid by SQL')")
    assert answer(daemon, "failed", "retry", status=1) == {"retried": 1, "left": 3}
    assert bodies(daemon, "list") == ["newer", "current"]
    assert answer(daemon, "failed", "retry", "--outdated") == {"retried": 3, "left": 0}


def test_a_purge_during_a_burst_neither_loses_nor_repeats(site):
    route = site.route(rate=500)
    daemon = site.start()
    route.publish_many(
        {"body": str(number), "headers": {"x-delay-key": number} if number % 3 else {}}
        for number in range(3000))
    route.wait_acked()
    route.wait(1)
    purged = answer(daemon, "purge", "--yes")["purged"]
    route.wait_pending(0)
    failed = route.failed()
    sent = route.expect(3000 - len(failed), quiet=0.3)
    assert sorted(int(message.body) for message in sent + failed) == list(range(3000))
    assert purged == len(failed)


def test_a_failed_bundle_is_retried_as_its_members(site):
    route = site.route()
    daemon = migrated(site)
    bundle = b"DLYB\1" + struct.pack(">qB", 7, 6) + b"orders"
    for number, body in ((0xa1, b"one"), (0xa2, b"two")):
        bundle += struct.pack(">qqqBIHI", number, 1, 2, 0, 2, 0, len(body)) + body
    for number, body in enumerate((bundle + hashlib.sha256(bundle).digest(), bundle), 1):
        site.sql("INSERT INTO failure (route, id, due_ms, received_ms, reason, routing_key,"
                 " properties, body) VALUES (0, %s, 1, 1, 'bundle', '', '\\x0000', %s)",
                 number, body)
    assert answer(daemon, "status")["failed_without_route"] == 2
    assert answer(daemon, "failed", "retry", status=1) == {"retried": 2, "left": 1}
    daemon.start()
    assert [(delivery.body, delivery.headers["delayd-id"][-3:])
            for delivery in route.expect(2, quiet=0.5)] == [(b"one", "-a1"), (b"two", "-a2")]
    assert len(records(daemon, "failed", "list")) == 1


def test_retire_takes_only_an_empty_route_that_was_dropped(site):
    route, kept = site.route(priority_lane="1s"), site.route("kept")
    daemon = site.start()
    lane = f"{site.name}.lane.orders.1s.0"
    route.publish(b"pending", delay_ms=HOUR_MS)
    route.wait_pending(1)
    assert exists(site, "queue", lane)

    def refusal():
        return daemon.ctl("retire", "orders", status=1).stderr
    assert "is in the file" in refusal()
    del daemon.config["route orders"]
    daemon.write_config()
    assert "still runs" in refusal()
    daemon.reload()
    wait_until(lambda: "1 pending message" in refusal(), "the reload")
    assert route_status(daemon, route)["waiting"] == "removed"
    daemon.ctl("purge", "--route", "orders", "--yes")
    assert "1 failed message" in refusal()
    daemon.ctl("failed", "drop", "--yes")
    route.publish(b"in the intake")
    assert "holds 1 message" in refusal() and exists(site, "exchange", route.intake)
    site.client.channel.queue_purge(route.intake_queue)

    daemon.ctl("retire", "orders")
    assert not any([exists(site, "exchange", route.intake), exists(site, "queue", lane),
                    exists(site, "queue", route.intake_queue)])
    assert list(answer(daemon, "status")["routes"]) == ["kept"]
    with pytest.raises(Exception, match="unknown route"):
        site.sql("SELECT schedule('orders', 'k', 'x', now())")
    kept.publish(b"still works")
    kept.wait(1)


def test_retire_leaves_an_intake_that_another_route_took_over(site):
    old = site.route("old", intake=f"{site.name}.shared")
    site.start().stop()
    del site.routes["old"]
    new = site.route("new", intake=old.intake)
    site.start().ctl("retire", "old")
    new.publish(b"through the same exchange")
    new.wait(1)
    assert not exists(site, "queue", old.intake_queue)


def test_rate_spreads_a_burst_in_order_and_holds_up_no_other_route(site):
    route, other = site.route(rate=20), site.route("other")
    daemon = site.start()
    due_ms = now_ms() + 500
    route.publish_many({"body": str(number), "due_ms": due_ms} for number in range(6000))
    wait_waiting(daemon, route, "rate")
    other.publish(b"unaffected")
    other.wait(1)
    deliveries = route.wait(40)
    assert [int(delivery.body) for delivery in deliveries] == list(range(len(deliveries)))
    for number, delivery in enumerate(deliveries):
        assert delivery.received_ms >= due_ms + number // 20 * 1000 - 50, number


def test_max_lateness_fails_a_late_message_and_a_retry_delivers_it(site):
    route = site.route(max_lateness="2s")
    daemon = migrated(site)
    site.sql("SELECT schedule('orders', 'k', 'late', now() - interval '1 minute')")
    daemon.start()
    due_ms = now_ms() + 500
    route.publish(b"on time", due_ms=due_ms)
    [failed] = route.wait_failed(1)
    assert failed.body == b"late" and "max_lateness" in failed.reason
    sleep_until(due_ms)
    assert delivered(route, 1) == [b"on time"]
    daemon.ctl("failed", "retry")
    assert delivered(route, 2)[1] == b"late"


def test_use_tiers_decides_whether_a_distant_message_can_be_listed(site):
    tiered, listed = site.route("tiered"), site.route("listed", use_tiers=False)
    daemon = site.start()
    for route in (tiered, listed):
        route.publish(route.name, delay_ms=48 * HOUR_MS)
    wait_held(daemon, tiered, tiers=1)
    wait_held(daemon, listed, store=1)
    assert bodies(daemon, "list") == ["listed"]
    assert "1 message in the broker's tiers" in daemon.ctl("--json", "list").stderr
