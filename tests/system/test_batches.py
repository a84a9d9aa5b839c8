"""Batches at an intake, and routes that merge."""

import json

from feature_support import (
    BATCH_TYPE, HOUR_MS, ask, bodies, bodies_in, crash, direct_route, keyed, member, publish_batch,
    settled)
from harness import now_ms


def merged(route):
    """The bodies in each batch, once all have come. No record may be early."""
    batches = settled(route)
    for batch in batches:
        assert batch.properties.content_type == BATCH_TYPE
        assert all(record["headers"]["delayd-due"] <= batch.received_ms
                   for record in json.loads(batch.body))
    return [bodies_in(batch) for batch in batches]


def numbered(count, **record):
    return [{"body": str(number), **record} for number in range(count)]


def test_each_record_takes_its_own_way_and_inherits_what_it_leaves_out(site):
    route = site.route()
    site.start(tiers="1s", scan_interval="1s")
    sent_ms = publish_batch(route, [
        {"body": "tiered", "headers": {"x-delay": 2500, "shop": "south"}, "routing_key": "own"},
        {"body_base64": "/w==", "properties": {"content_type": "image/png"}},
        {"body": "cancelled", "headers": keyed("k")}, {"headers": keyed("k", "cancel")},
        {"body": "2", "headers": member("g", 2, 2)}, {"body": "1", "headers": member("g", 1, 2)},
    ], routing_key="shared", delay_ms=300, headers={"shop": "north"}, app_id="till")

    raw, first, second, tiered = deliveries = route.expect(4, quiet=0.3)
    assert bodies(deliveries) == [b"\xff", b"1", b"2", b"tiered"]
    assert (raw.routing_key, raw.headers["shop"], raw.headers["x-delay"]) == (
        "shared", "north", -300)
    assert (raw.properties.content_type, first.properties.content_type) == ("image/png", None)
    assert (tiered.routing_key, tiered.headers["shop"]) == ("own", "south")
    assert tiered.received_ms >= sent_ms + 2500 and second.properties.app_id == "till"
    assert len({each.headers["delayd-id"] for each in deliveries}) == 4


def test_a_bad_batch_fails_whole_with_the_position(site):
    route = site.route()
    site.start()
    route.publish(b"kept", delay_ms=HOUR_MS, headers=keyed("k"))
    good = json.dumps({"headers": keyed("k", "cancel")}) + ', {"body": "good"}'
    cases = {
        f'[{good},\n {{"body": }}]': "line 2",
        f'[{good}': "line 1",
        '{"body": "no array"}': "array",
        f'[{good}, {{"bdy": ""}}]': "record 3",
        f'[{good}, {{"headers": {{"x-delay": "soon"}}}}]': "record 3: x-delay",
        f'[{good}, {{"properties": {{"user_id": "admin"}}}}]': "column 83: user_id",
        f'[{good}{", {}" * 9999}]': "10000",
        f'[{good}{" " * 2 ** 20}]': "1048576",
    }
    for body in cases:
        route.publish(body.encode(), content_type=BATCH_TYPE)
    publish_batch(route, [])

    for row in route.wait_failed(len(cases)):
        assert cases[row.body.decode()] in row.reason.replace(",", "")
    route.wait_acked()
    assert bodies(route.pending()) == [b"kept"] and route.deliveries == []


def test_the_largest_batches_are_taken_whole_through_a_crash(site):
    route = site.route(use_tiers=False)
    daemon = site.start()
    daemon.stop()
    for number in range(6):
        publish_batch(route, numbered(10000), routing_key=str(number), delay_ms=HOUR_MS)
    route.publish(b'[{"body": "wide"}]'.ljust(2 ** 20), content_type=BATCH_TYPE)
    daemon.start()
    daemon.wait_count(route, "received", 10001)
    daemon.kill()

    def counts():
        return [row.count for row in site.sql(
            "SELECT count(*) FROM pending WHERE routing_key <> '' GROUP BY routing_key")]
    assert all(count % 10000 == 0 for count in counts())
    daemon.start()
    route.wait_acked()
    assert len(counts()) == 6 and all(count % 10000 == 0 for count in counts())
    assert route.wait(1)[0].body == b"wide"


def test_what_is_due_together_merges_by_routing_key_up_to_the_limit(site):
    route = site.route(merge=100)
    site.start()
    due_ms = now_ms() + 1000
    publish_batch(route, [{"body": f"{key}{number}", "routing_key": key}
                          for number in range(250) for key in "ab"], due_ms=due_ms)
    route.publish(b"later", routing_key="a", due_ms=due_ms + 2000, message_id="m",
                  headers=keyed("k"))

    batches = merged(route)
    for key in "ab":
        own = [batch for batch, each in zip(batches, route.deliveries) if each.routing_key == key]
        expected = [f"{key}{number}" for number in range(250)] + ["later"] * (key == "a")
        assert sum(own, []) == expected
        assert [len(batch) for batch in own[:2]] == [100, 100]
    [record] = json.loads(route.deliveries[-1].body)[-1:]
    assert (record["headers"]["delayd-key"], record["properties"]["message_id"]) == ("k", "m")


def test_merge_window_rounds_due_times_up(site):
    route = site.route(merge=100, merge_window="1s")
    site.start()
    edge_ms = (now_ms() // 1000 + 2) * 1000
    publish_batch(route, [{"body": str(offset), "headers": {"x-delay-until": edge_ms + offset}}
                          for offset in (-999, -500, 0, 1, 1000)])

    assert merged(route) == [["-999", "-500", "0"], ["1", "1000"]]
    first, second = route.deliveries
    assert first.received_ms >= edge_ms and second.received_ms >= edge_ms + 1000


def test_a_merged_batch_stays_small_enough_to_be_published_again(site):
    route, again = site.route(merge=10000), site.route("again")
    site.client.channel.exchange_declare(again.intake, "fanout", durable=True)
    site.client.channel.exchange_bind(again.intake, route.target, "#")
    site.start()
    site.sql("SELECT schedule('orders', '', rpad(n::text, CASE WHEN n < 30 THEN 100000 ELSE 5 END),"
             " now() + '1s') FROM generate_series(1, 9000) n")

    assert [int(body) for batch in merged(route) for body in batch] == list(range(1, 9001))
    assert max(len(body) for body in bodies(route.deliveries)) <= 2 ** 20
    assert len(route.deliveries) < 100
    assert len(settled(again)) == 9000 and again.failed() == []


def test_a_group_is_one_batch_of_its_own_even_above_merge(site):
    route = site.route(merge=2)
    site.start()
    publish_batch(route, [
        {"body": "plain"},
        *({"body": f"{group}{seq}", "headers": member(group, seq, 5)}
          for seq in (5, 3, 1, 2, 4) for group in "gh")], delay_ms=300)

    assert sorted(merged(route)) == [
        [f"{group}{seq}" for seq in range(1, 6)] for group in "gh"] + [["plain"]]


def test_the_records_of_an_unroutable_batch_are_retried_and_failed_each(site):
    route = direct_route(site, merge=10, attempts=2)
    daemon = site.start()
    publish_batch(route, [
        *numbered(5, routing_key="unbound"), {"body": "fine", "routing_key": "bound"},
        *({"body": f"g{seq}", "routing_key": "unbound", "headers": member("g", seq, 3)}
          for seq in (3, 2, 1))])

    rows = route.wait_failed(8)
    assert all("unroutable" in row.reason for row in rows)
    assert merged(route) == [["fine"]]
    route.bind("unbound")
    daemon.ctl("failed", "retry", "--route", route.name)
    assert sum(merged(route), []) == ["fine", "0", "1", "2", "3", "4", "g1", "g2", "g3"]


def test_a_crash_while_merging_loses_nothing_and_keeps_ids(site):
    route = site.route(merge=50, rate=2000)
    daemon = site.start()
    publish_batch(route, [{"body": str(n), "headers": keyed(n) if n % 2 else {}}
                          for n in range(4000)], delay_ms=500)
    route.wait_acked()
    route.wait(5)
    daemon.kill()
    assert ask(site, "EXISTS (TABLE pending)")
    daemon.start()
    route.wait(len(route.deliveries) + 1)
    crash(daemon)

    assert list(dict.fromkeys(sum(merged(route), []))) == [str(n) for n in range(4000)]
    assert len({record["headers"]["delayd-id"] for batch in route.deliveries
                for record in json.loads(batch.body)}) == 4000
