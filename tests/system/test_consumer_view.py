"""A message arrives as it was sent, whichever way it went, with only the documented changes."""

from dataclasses import dataclass

import pytest

from harness import Daemon, Route, field, now_ms

ADDED = {"x-delay", "delayd-id", "delayd-due"}
DELAY_MS = 3500


@dataclass
class Way:
    """A route on which a delay of DELAY_MS goes one particular way."""

    name: str
    route: Route
    daemon: Daemon

    def deliveries(self, count):
        """Waits for the messages, making sure that they do go this way."""
        site = self.route.site
        if self.name == "tier":
            self.daemon.wait(lambda: site.client.depth(f"{site.name}.tier.2s"), "a bundle")
        deliveries = self.route.expect(count)
        assert self.daemon.count(self.route, "fed") == (count if self.name == "plugin" else 0)
        return deliveries


@pytest.fixture(params=["sprint", "tier", "plugin"])
def way(request, site):
    route = site.route(plugin=request.param == "plugin", use_tiers=request.param == "tier")
    return Way(request.param, route, site.start(tiers="2s", scan_interval="1s"))


def test_everything_arrives_intact(way):
    headers = {kind: field(kind, 100) for kind in "bBsuIilfdT"}
    headers.update({
        "t": field("t", True), "D": field("D", (3, 12345)), "V": field("V"),
        "S": field("S", b"caf\xc3\xa9 \xff\x00"), "x": field("x", b"\x00\x01"),
        "A": field("A", [field("u", 1), "two"]), "F": field("F", {"in": {"side": field("b", -1)}}),
    })
    properties = {
        "content_type": "application/octet-stream", "content_encoding": "identity",
        "delivery_mode": 2, "priority": 7, "correlation_id": "c-1", "reply_to": "replies",
        "expiration": "600000", "message_id": "m-1", "timestamp": 1_700_000_000, "type": "order",
        "app_id": "shop",
    }
    body = bytes(range(256)) * 700
    way.route.publish(body, routing_key="orders.café", headers=headers, delay_ms=DELAY_MS,
                      **properties)
    way.route.publish(b"", delivery_mode=None, delay_ms=DELAY_MS)

    bare, full = sorted(way.deliveries(2), key=lambda delivery: delivery.body)
    assert (full.routing_key, full.body) == ("orders.café", body)
    assert {name: getattr(full.properties, name) for name in properties} == properties
    assert {name: value for name, value in full.fields.items() if name not in ADDED} == headers
    assert (bare.routing_key, bare.body, set(bare.fields)) == ("", b"", ADDED)
    assert [name for name in properties if getattr(bare.properties, name) is not None] == []


def test_delay_headers_are_replaced_by_delayds_own(way):
    due_ms = now_ms() + DELAY_MS
    forged = {name: "forged" for name in ("delayd-id", "delayd-due", "delayd-retry", "delayd-x")}
    way.route.publish(due_ms=due_ms, headers={
        "x-opt-delivery-time": due_ms, "x-opt-delivery-delay": 5, "x-delay": 5, **forged})
    way.route.publish(due_ms=due_ms)

    deliveries = way.deliveries(2)
    for delivery in deliveries:
        assert set(delivery.fields) == ADDED
        assert delivery.fields["delayd-id"].kind == "S"
        assert delivery.due_ms == due_ms
        if way.name != "plugin":
            assert delivery.fields["x-delay"].kind == "I" and delivery.headers["x-delay"] < 0
    assert len({delivery.headers["delayd-id"] for delivery in deliveries} - {"forged"}) == 2


def test_a_producers_death_history_and_short_expiration_are_not_acted_on(way):
    history = field("A", [{"queue": "work", "reason": "rejected", "count": field("l", 3),
                           "exchange": "jobs", "routing-keys": ["job"], "time": field("T", 1)}])
    way.route.publish(b"retried", delay_ms=DELAY_MS,
                      headers={"x-death": history, "x-first-death-queue": "work"})
    way.route.publish(b"short-lived", delay_ms=DELAY_MS, expiration="1500")

    retried, short_lived = sorted(way.deliveries(2), key=lambda delivery: delivery.body)
    assert retried.fields["x-death"] == history
    assert set(retried.fields) == ADDED | {"x-death", "x-first-death-queue"}
    assert (short_lived.properties.expiration, set(short_lived.fields)) == ("1500", ADDED)


def test_another_logins_user_id_becomes_a_header(site, way):
    login = f"{site.name}-shop"
    producer = site.connect(site.broker.add_user(login))
    log_start = len(site.broker.log)
    producer.publish(way.route.intake, delay_ms=DELAY_MS, user_id=login)

    [delivery] = way.deliveries(1)
    assert (delivery.properties.user_id, delivery.headers["delayd-user-id"]) == (None, login)
    assert "user_id property" not in site.broker.log[log_start:]


def test_headers_nested_a_thousand_deep_arrive(way):
    nested = field("F", {})
    for _ in range(1000):
        nested = field("F", {"n": nested})
    way.route.publish(headers={"deep": nested}, delay_ms=DELAY_MS)
    assert way.deliveries(1)[0].fields["deep"] == nested


def test_delayds_own_user_id_stays(site):
    route = site.route()
    site.start()
    route.publish(user_id=site.broker.user)
    [delivery] = route.expect(1)
    assert (delivery.properties.user_id, set(delivery.fields)) == (site.broker.user, ADDED)


def test_keep_user_id_keeps_it_for_an_impersonator(site):
    route = site.route()
    url = site.broker.add_user(f"{site.name}-daemon", tags=["impersonator"])
    site.start(amqp={"url": url, "keep_user_id": True})
    route.publish(user_id=site.broker.user)
    assert route.expect(1)[0].properties.user_id == site.broker.user


def test_republishing_the_headers_of_a_delivery_causes_no_delay(site):
    route = site.route()
    site.start()
    route.publish(delay_ms=1200)
    [first] = route.wait(1)
    assert first.headers["x-delay"] == -1200

    route.publish(headers=first.headers)
    second = route.expect(2)[1]
    assert second.headers["x-delay"] == 0
    assert second.headers["delayd-id"] != first.headers["delayd-id"]


def test_cc_routes_at_the_target_only_and_bcc_not_at_all(site):
    route = site.route(declare=False)
    route.declare_target("direct")
    route.bind("copy")
    hidden = site.client.channel.queue_declare(f"{site.name}.hidden", durable=True).method.queue
    site.client.channel.queue_bind(hidden, route.target, "hidden")
    site.start(tiers="1s", scan_interval="1s")
    route.publish(routing_key="main", delay_ms=2500,
                  headers={"CC": ["copy", hidden], "BCC": ["hidden"]})

    [delivery] = route.expect(1)
    assert (delivery.routing_key, delivery.headers["CC"]) == ("main", ["copy", hidden])
    assert "BCC" not in delivery.fields and site.client.depth(hidden) == 0


def test_headers_that_leave_no_room_in_the_frame_are_failed(site):
    route = site.route()
    daemon = site.start()
    frame_max = int(site.broker.eval("application:get_env(rabbit, frame_max, 0)"))
    filler = field("x", bytes(frame_max - 50))
    route.publish(b"crowded", headers={"filler": filler})
    route.publish(b"next")

    assert route.expect(1)[0].body == b"next"
    [row] = route.wait_failed(1)
    assert row.body == b"crowded" and filler.data in row.properties and "frame" in row.reason
    assert daemon.count(route, "received") == 2
