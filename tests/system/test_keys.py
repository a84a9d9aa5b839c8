"""Keys by header: replace, if-new, cancel, done and rechecks."""

from collections import Counter

from feature_support import (
    HOUR_MS, REPEATABLE, ask, bodies, crash, direct_route, keyed, publish_batch, settled)
from harness import field, now_ms, sleep_until, wait_until

# What is published for a key, in order, and which of those are delivered.
SEQUENCES = {
    "replace replace": [1],
    "replace if-new": [0],
    "if-new if-new": [0],
    "if-new replace": [1],
    "replace cancel": [],
    "cancel replace": [1],
    "cancel if-new": [1],
    "replace cancel if-new": [2],
    "if-new done": [],
    "done if-new": [],
    "done replace": [1],
    "done replace cancel if-new": [],
}


def test_actions_mean_the_same_read_singly_or_together(site):
    route = site.route()
    daemon = site.start()
    daemon.ctl("pause", route.name)
    daemon.wait_log("is paused")

    def step(prefix, number):
        return [{"body": f"{prefix} {sequence} {number}".encode(),
                 "headers": keyed(f"{prefix} {sequence}", action)}
                for sequence in SEQUENCES for action in sequence.split()[number:number + 1]]
    for number in range(4):
        route.publish_many(step("singly", number))
        route.wait_acked()
    publish_batch(route, [{**record, "body": record["body"].decode()}
                          for number in range(4) for record in step("together", number)])
    route.wait_acked()
    daemon.ctl("resume", route.name)

    assert sorted(bodies(settled(route))) == sorted(
        f"{prefix} {sequence} {number}".encode() for prefix in ("singly", "together")
        for sequence, numbers in SEQUENCES.items() for number in numbers)
    assert route.failed() == []


def test_a_replacement_survives_a_crash_and_may_be_later_or_sooner(site):
    route = site.route()
    daemon = site.start(tiers="1s", scan_interval="1s")
    first_ms = now_ms() + 3000
    route.publish(b"old", due_ms=first_ms, headers=keyed("later"))
    route.publish(b"old", delay_ms=HOUR_MS, headers=keyed("sooner"))
    route.wait_pending(2, "store")
    daemon.kill()
    route.publish(b"later", due_ms=first_ms + 1000, headers=keyed("later"))
    route.publish(b"sooner", due_ms=first_ms - 1000, headers=keyed("sooner", " Replace "))
    daemon.start()

    sooner, later = settled(route)
    assert (sooner.body, later.body, later.due_ms) == (b"sooner", b"later", first_ms + 1000)
    assert set(later.headers) == {"x-delay", "delayd-id", "delayd-due", "delayd-key"}
    assert later.headers["delayd-key"] == "later"


def test_a_cancel_wins_when_delayd_finds_it_behind_a_backlog_and_the_message_overdue(site):
    route = site.route()
    daemon = site.start()
    due_ms = now_ms() + 2500
    keys = ["cancel", "done", "replace", "kept"]
    route.publish_many({"body": b"stored " + key.encode(), "due_ms": due_ms,
                        "headers": keyed(f"stored {key}")} for key in keys)
    route.wait_acked()
    daemon.kill()
    assert not route.deliveries
    route.publish_many({"body": b"unread " + key.encode(), "due_ms": due_ms,
                        "headers": keyed(f"unread {key}")} for key in keys)
    route.publish_many({"headers": keyed(number, "cancel")} for number in range(6000))
    route.publish_many({"body": b"new", "headers": keyed(f"{where} {action}", action)}
                       for where in ("stored", "unread") for action in keys[:3])
    sleep_until(due_ms + 100)
    daemon.start()

    assert sorted(bodies(settled(route))) == [b"new", b"new", b"stored kept", b"unread kept"]


def test_keys_are_bytes_and_belong_to_their_route(site):
    orders, mail = site.route("orders"), site.route("mail")
    site.start()
    keys = [b"\xff\x00'", b"\xff\x00", b"k" * 255, b"a", b"A", b"17"]
    for route in orders, mail:
        route.publish_many({"body": key, "delay_ms": HOUR_MS, "headers": keyed(field("S", key))}
                           for key in keys)
        route.wait_pending(len(keys))
    for key in field("S", keys[0]), "k" * 255, "a", 17:
        orders.publish(headers=keyed(key, "cancel"))

    assert {row.key for row in orders.wait_pending(2)} == {b"\xff\x00", b"A"}
    assert len(mail.pending()) == len(keys)


def test_senseless_key_headers_fail_by_name_and_touch_nothing(site):
    route = site.route()
    site.start()
    route.publish(b"kept", delay_ms=HOUR_MS, headers=keyed("k"))
    cases = [("x-delay-key", keyed("")), ("x-delay-key", keyed("k" * 256)),
             ("x-delay-key", keyed(True)), ("x-delay-action", keyed("k", "delete")),
             ("x-delay-action", {"x-delay-action": "cancel"}),
             ("x-delay-recheck", {"x-delay-recheck": 100}),
             ("x-delay-recheck", keyed("k", recheck_ms=0)),
             ("x-delay", {**keyed("k"), "x-delay": "soon"})]
    route.publish_many({"body": name.encode(), "headers": headers} for name, headers in cases)

    for row in route.wait_failed(len(cases)):
        assert row.body.decode() in row.reason
    assert bodies(route.pending()) == [b"kept"]


def test_finished_keys_are_remembered_over_a_crash_and_then_forgotten(site):
    lasting, brief = site.route("lasting"), site.route("brief", key_memory="1s")
    daemon = site.start()
    for route in lasting, brief:
        route.publish(b"first", headers=keyed("sent", "if-new"))
        route.publish(headers=keyed("done", "done"))
        settled(route)
    # More than one step of the clean-up, all with one expiry.
    publish_batch(brief, [{"headers": keyed(number, "done")} for number in range(5000)])
    brief.wait_acked()
    crash(daemon)
    wait_until(lambda: ask(site, "SELECT count(*) FROM finished_key") == 2, "the clean-up")

    for route in lasting, brief:
        for key in "sent", "done":
            route.publish(key.encode(), headers=keyed(key, "if-new"))
    assert bodies(settled(lasting)) == [b"first"]
    assert bodies(settled(brief)) == [b"first", b"sent", b"done"]


def test_a_message_that_is_being_retried_can_be_cancelled(site):
    route = direct_route(site)
    daemon = site.start()
    for key in "header", "sql":
        route.publish(routing_key="unbound", headers=keyed(key))
    daemon.wait_count(route, "retried", 2)
    route.publish(headers=keyed("header", "cancel"))
    wait_until(lambda: ask(site, "cancel('orders', 'sql')"), "a cancel between attempts")
    route.wait_pending(0)
    route.bind("unbound")

    route.expect(0, quiet=2)
    assert route.failed() == []


def test_crashes_lose_no_keyed_message_and_revive_no_cancelled_one(site):
    route = site.route(rate=3000)
    daemon = site.start()
    daemon.stop()
    route.publish_many({"body": b"%d" % number, "headers": keyed(number, "if-new")}
                       for number in range(6000))
    route.publish_many({"headers": keyed(number, "done")} for number in range(0, 6000, 3))
    daemon.start()
    daemon.wait_count(route, "received", 1)
    crash(daemon)
    route.wait(1000)
    crash(daemon)

    deliveries = settled(route)
    assert {int(body) for body in bodies(deliveries)} == {n for n in range(6000) if n % 3}
    assert len({(each.body, each.headers["delayd-id"]) for each in deliveries}) == 4000
    assert len(deliveries) <= 4000 + 2 * REPEATABLE


def test_rechecks_go_on_until_done_or_fail_as_unconfirmed(site):
    route = site.route(attempts=3)
    site.start()
    route.publish(headers=keyed("early", "done"))
    route.publish(b"early", headers=keyed("early", recheck_ms=100))
    route.publish(b"ignored", delay_ms=100, headers=keyed("ignored", recheck_ms=400))
    for key in "header", "sql":
        route.publish(key.encode(), headers=keyed(key, recheck_ms=HOUR_MS))
    [row] = route.wait_failed(1)
    route.publish(headers=keyed("header", "done"))
    assert ask(site, "done('orders', 'sql')")

    deliveries = settled(route)
    assert Counter(bodies(deliveries)) == {b"ignored": 3, b"header": 1, b"sql": 1}
    copies = [each for each in deliveries if each.body == b"ignored"]
    assert [each.headers["delayd-attempt"] for each in copies] == [1, 2, 3]
    assert all(each.received_ms >= each.due_ms + 400 * n for n, each in enumerate(copies))
    assert {each.headers["delayd-id"] for each in copies} == {row.id}
    assert (row.key, row.attempts) == (b"ignored", 3) and row.reason.startswith("unconfirmed")


def test_rechecks_keep_their_count_over_a_crash_and_heed_a_done_sent_meanwhile(site):
    route = site.route(attempts=2)
    daemon = site.start()
    for key in "confirmed", "ignored":
        route.publish(key.encode(), headers=keyed(key, recheck_ms=2000))
    wait_until(lambda: [row.attempts for row in route.pending()] == [1, 1], "first deliveries")
    daemon.kill()
    route.publish(headers=keyed("confirmed", "done"))
    sleep_until(route.wait(2)[-1].received_ms + 2200)
    daemon.start()

    assert bodies(route.wait_failed(1)) == [b"ignored"]
    assert bodies(settled(route)) == [b"confirmed", b"ignored", b"ignored"]
    daemon.ctl("failed", "retry", "--route", route.name)
    assert route.wait(4)[-1].headers["delayd-attempt"] == 1
    route.publish(headers=keyed("ignored", "done"))
    route.wait_pending(0)
    assert route.failed() == []


def test_a_done_that_answers_a_delivery_at_once_stops_the_rechecks(site):
    route = site.route(attempts=2)
    site.start()
    route.publish_many({"body": b"%d" % number, "delay_ms": 2 * number,
                        "headers": keyed(number, recheck_ms=HOUR_MS)} for number in range(100))
    for number in range(100):
        key = route.wait(number + 1)[number].headers["delayd-key"]
        if number % 2:
            route.publish(headers=keyed(key, "done"))
        else:
            ask(site, "done('orders', %s)", key)

    assert len(settled(route)) == 100
    wait_until(lambda: not ask(site, "EXISTS (TABLE superseded) OR EXISTS (TABLE message)"),
               "the tables to be empty")
