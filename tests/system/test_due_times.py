"""How a producer says when a message is due, and what happens when that makes no sense."""

from datetime import datetime, timedelta, timezone

from harness import field, now_ms

DAY_MS = 86_400_000


def due_ms_of(row):
    return round(row.due_at.timestamp() * 1000)


def test_a_delay_of_any_field_type_waits(site):
    route = site.route()
    site.start()
    cases = {kind: (field(kind, 100), 100) for kind in "bBsuIilfd"}
    cases.update({
        "D": (field("D", (2, 10000)), 100),
        "S": (field("S", "100"), 100),
        "x": (field("x", "100"), 100),
        "padded": (field("S", " 100 "), 100),
        "high bit of B": (field("B", 200), 200),
    })
    sent_ms = {name: route.publish(name, delay_ms=value) for name, (value, _) in cases.items()}

    for delivery in route.expect(len(cases)):
        name = delivery.body.decode()
        assert delivery.due_ms >= sent_ms[name] + cases[name][1], name
        assert delivery.fields["x-delay"] == field("I", -cases[name][1]), name


def test_long_delays_are_held_for_that_long(site):
    route = site.route(use_tiers=False)
    site.start()
    cases = [("u", 60_000), ("i", 2**31), ("l", 2**32), ("l", 180 * DAY_MS), ("d", 365 * DAY_MS)]
    sent_ms = [route.publish(delay_ms=field(*case)) for case in cases]

    rows = route.wait_pending(len(cases))
    for (_, delay_ms), start_ms, row in zip(cases, sent_ms, rows):
        assert start_ms <= due_ms_of(row) - delay_ms <= now_ms() + 1
    route.expect(0)


def test_absent_zero_negative_and_past_are_due_now(site):
    route = site.route()
    site.start()
    cases = [None, {}, {"x-delay": 0}, {"x-delay": field("l", -DAY_MS)},
             {"x-delay": field("b", -1)}, {"x-delay": "-60000"},
             {"x-delay-until": now_ms() - DAY_MS}]
    for headers in cases:
        route.publish(headers=headers)
    route.expect(len(cases))


def test_every_form_of_a_due_time_gives_the_same_instant(site):
    route = site.route()
    site.start()
    due_ms = (now_ms() // 1000 + 3) * 1000
    in_india = datetime.fromtimestamp(due_ms // 1000, timezone(timedelta(hours=5, minutes=30)))
    in_utc = in_india.astimezone(timezone.utc)
    forms = [field("l", due_ms), field("d", due_ms), str(due_ms), field("T", due_ms // 1000),
             in_india.isoformat(), in_utc.strftime("%Y-%m-%dT%H:%M:%S.000Z")]
    for header in ("x-delay-until", "x-opt-delivery-time"):
        route.publish_many({"headers": {header: form}} for form in forms)

    assert {delivery.due_ms for delivery in route.expect(2 * len(forms))} == {due_ms}


def test_the_delay_has_an_alias(site):
    route = site.route()
    site.start()
    sent_ms = route.publish(headers={"x-opt-delivery-delay": 700})
    assert route.expect(1)[0].received_ms >= sent_ms + 700


def test_a_due_time_wins_over_a_delay(site):
    route = site.route()
    site.start()
    due_ms = now_ms() + 1500
    route.publish(due_ms=due_ms, delay_ms=DAY_MS)
    route.publish(due_ms=due_ms, delay_ms=1)
    assert [delivery.due_ms for delivery in route.expect(2)] == [due_ms, due_ms]


def test_nonsense_is_failed_whole_with_the_header_named(site):
    route = site.route()
    site.start()
    cases = [("x-delay", value) for value in (
        "abc", "", "10 minutes", {"ms": 100}, [100], True, field("d", 1e300),
        field("l", 2**63 - 1), "9" * 30)]
    cases += [("x-delay-until", value) for value in (
        "tomorrow", "2031-02-30T10:00:00Z", "2031-01-01T10:00:00", field("T", 2**64 - 1))]
    cases += [("x-opt-delivery-delay", "abc"), ("x-opt-delivery-time", "abc")]
    for number, (header, value) in enumerate(cases):
        route.publish(str(number), routing_key="a.key", message_id="an id",
                      headers={header: value, "tenant": "north"})
    route.publish(b"good", delay_ms=1)

    assert route.expect(1)[0].body == b"good"
    for row in route.wait_failed(len(cases)):
        header, value = cases[int(row.body)]
        assert header in row.reason, value
        assert row.routing_key == b"a.key"
        assert all(part in row.properties for part in (header.encode(), b"north", b"an id"))
    route.wait_acked()


def test_max_delay_is_the_longest_accepted(site):
    route = site.route()
    site.start(max_delay="1h")
    route.publish(b"at", delay_ms=3_600_000)
    route.publish(b"above", delay_ms=3_600_001)
    route.publish(b"far", due_ms=now_ms() + DAY_MS)

    failed = route.wait_failed(2)
    assert {row.body for row in failed} == {b"above", b"far"}
    assert all("max_delay" in row.reason for row in failed)
    assert route.wait_pending(1)[0].body == b"at"
