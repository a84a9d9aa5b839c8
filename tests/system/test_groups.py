"""Ordered groups."""

import random

from feature_support import (
    HOUR_MS, ask, bodies, crash, direct_route, keyed, member, publish_batch, settled)
from harness import now_ms, sleep_until, wait_until


def part(group, seq, size, **options):
    """Transient, since each member waits for a confirm and these tests leave the broker up."""
    return {"body": f"{group} {seq}".encode(), "headers": member(group, seq, size),
            "delivery_mode": 1, **options}


def sequences(deliveries):
    found = {}
    for group, seq in (body.decode().split() for body in bodies(deliveries)):
        found.setdefault(group, []).append(int(seq))
    return found


def test_members_in_any_order_and_twice_leave_once_and_in_sequence(site):
    route = site.route()
    site.start()
    shuffler = random.Random(1)
    sizes = {f"g{number}": 1 + number % 9 for number in range(60)}
    parts = [part(group, seq, size, delay_ms=shuffler.randrange(300))
             for group, size in sizes.items() for seq in range(1, size + 1)] * 2
    shuffler.shuffle(parts)
    route.publish_many(parts)
    settled(route)
    route.publish_many(parts)

    deliveries = settled(route)
    assert sequences(deliveries) == {group: list(range(1, n + 1)) for group, n in sizes.items()}
    assert set(deliveries[0].headers) == {"x-delay", "delayd-id", "delayd-due"}
    assert route.failed() == []


def test_a_group_waits_for_its_last_member_and_its_latest_due_time(site):
    route, other = site.route(), site.route("other")
    daemon = site.start()
    route.publish_many([part("g", 3, 3), part("g", 1, 3)])
    other.publish(**part("g", 2, 3))
    ids = {row.id for row in route.wait_pending(2, "group")}
    crash(daemon)
    route.expect(0, quiet=0.3)
    due_ms = now_ms() + 700
    route.publish(**part("g", 2, 3, due_ms=due_ms))

    first, _, third = deliveries = settled(route)
    assert sequences(deliveries) == {"g": [1, 2, 3]} and first.received_ms >= due_ms
    assert {first.headers["delayd-id"], third.headers["delayd-id"]} == ids
    assert other.deliveries == []


def test_the_largest_group_may_exceed_the_sprint(site):
    route = site.route()
    site.start(sprint_memory="1MB")
    route.publish_many(part("g", seq, 1000, body=(b"g %d" % seq).ljust(5000))
                       for seq in range(1000, 0, -1))
    assert sequences(settled(route)) == {"g": list(range(1, 1001))}


def test_an_incomplete_group_fails_with_the_missing_numbers_and_a_retry_sends_the_rest(site):
    route = site.route(group_timeout="1s")
    daemon = site.start()
    due_ms = now_ms() + 500
    route.publish_many(part("g", seq, 5, due_ms=due_ms) for seq in (5, 1, 3))
    route.wait_acked()

    def repeat_until_failed():
        return route.failed() or not route.publish(**part("g", 1, 5, due_ms=due_ms))
    wait_until(repeat_until_failed, "the time-out, which repeats do not put off", 20, 0.3)
    rows = [row for row in route.failed() if row.reason == "incomplete group of 5: missing 2, 4"]
    assert len(rows) == 3 and rows[0].failed_at.timestamp() * 1000 >= due_ms + 1000
    daemon.ctl("failed", "retry", "--route", route.name, "--reason", "missing 2, 4")
    assert sequences(route.expect(3, quiet=0.3)) == {"g": [1, 3, 5]}


def test_a_group_whose_rest_is_waiting_in_the_intake_does_not_time_out(site):
    route = site.route(group_timeout="2s")
    daemon = site.start()
    sent_ms = route.publish(**part("g", 2, 2))
    route.wait_acked()
    daemon.kill()
    route.publish_many({"headers": keyed(number, "cancel")} for number in range(5000))
    route.publish(**part("g", 1, 2))
    sleep_until(sent_ms + 3000)
    daemon.start()

    assert sequences(settled(route)) == {"g": [1, 2]} and route.failed() == []


def test_thousands_of_groups_time_out_together(site):
    route = site.route(group_timeout="100ms")
    site.start()
    publish_batch(route, [{"headers": member(number, 1, 2)} for number in range(3000)])
    route.wait_failed(3000)
    assert not ask(site, "EXISTS (TABLE member) OR EXISTS (TABLE message_group)")


def test_a_member_that_does_not_fit_fails_alone(site):
    route = site.route()
    site.start()
    route.publish(**part("g", 1, 2))
    cases = [("different member 1", member("g", 1, 2)), ("has size 2", member("g", 2, 3)),
             ("x-delay-seq", member("g", 3, 2)), ("x-delay-seq", member("g", 0, 2)),
             ("x-delay-size", member("h", 1, 1001)), ("x-delay-group", {"x-delay-seq": 1}),
             ("x-delay-key", {**member("g", 2, 2), **keyed("k")})]
    route.publish_many({"body": cause.encode(), "headers": headers} for cause, headers in cases)
    route.publish(**part("g", 2, 2))
    settled(route)
    route.publish(b"different member 2", headers=member("g", 2, 2))

    assert all(row.body.decode() in row.reason for row in route.wait_failed(len(cases) + 1))
    assert sequences(settled(route)) == {"g": [1, 2]}


def test_a_name_is_free_again_after_key_memory(site):
    route = site.route(key_memory="500ms")
    site.start()
    for _ in range(2):
        route.publish_many([part("g", 2, 2), part("g", 1, 2)])
        settled(route)
        wait_until(lambda: not ask(site, "EXISTS (TABLE message_group)"), "the clean-up")
    assert sequences(route.deliveries) == {"g": [1, 2, 1, 2]}


def test_a_retried_member_holds_up_its_group_and_nothing_else_even_over_a_crash(site):
    route = direct_route(site)
    daemon = site.start()
    route.publish_many(part("g", seq, 4, routing_key="unbound" if seq == 2 else "bound")
                       for seq in (4, 3, 2, 1))
    wait_until(lambda: any(row.attempts for row in route.pending()), "the first refusal")
    route.publish_many(part("h", seq, 2, routing_key="bound") for seq in (2, 1))
    route.wait(3)
    route.wait_pending(3)
    crash(daemon)
    assert sequences(route.expect(3)) == {"g": [1], "h": [1, 2]}
    route.bind("unbound")

    assert sequences(settled(route)) == {"g": [1, 2, 3, 4], "h": [1, 2]}


def test_a_failed_member_takes_the_rest_with_it(site):
    route = direct_route(site, attempts=1)
    daemon = site.start()
    route.publish_many(part("g", seq, 4, routing_key="unbound" if seq == 2 else "bound")
                       for seq in (4, 3, 2, 1))
    reasons = {row.body: row.reason for row in route.wait_failed(3)}
    assert reasons[b"g 4"] == "an earlier member of its group failed: " + reasons[b"g 2"]
    assert sequences(settled(route)) == {"g": [1]}
    route.bind("unbound")
    daemon.ctl("failed", "retry", "--route", route.name)

    assert sequences(settled(route)) == {"g": [1, 2, 3, 4]}


def test_crashes_skip_no_member(site):
    route = site.route()
    daemon = site.start()
    daemon.stop()
    parts = [part(f"g{number}", seq, 5) for number in range(600) for seq in range(1, 6)]
    random.Random(2).shuffle(parts)
    route.publish_many(parts + [part("far", 1, 2, delay_ms=HOUR_MS)])
    daemon.start()
    daemon.wait_count(route, "received", 1)
    crash(daemon)
    route.wait(300)
    crash(daemon)
    route.wait_acked()
    route.wait_pending(1)

    def firsts():
        return [list(dict.fromkeys(seqs)) for seqs in sequences(route.deliveries).values()]
    wait_until(lambda: sum(map(len, firsts())) == 3000, "every member")
    assert firsts() == [[1, 2, 3, 4, 5]] * 600 and route.failed() == []
