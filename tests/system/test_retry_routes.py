"""backoff and return_to."""

import json

import pytest

from feature_support import BATCH_TYPE, HOUR_MS, bodies, crash, keyed
from harness import now_ms, wait_until


class Work:
    """A queue that dead-letters into a route's intake."""

    def __init__(self, route, name="work", kind="quorum"):
        self.client = route.site.client
        self.queue = f"{route.site.name}.{name}"
        self.client.channel.queue_declare(self.queue, durable=True, arguments={
            "x-queue-type": kind, "x-dead-letter-exchange": route.intake})

    def publish(self, body=b"", **options):
        self.client.publish("", body, self.queue, **options)

    def reject(self):
        """Waits for a message and rejects it. Returns its properties and body, and the time."""
        def get():
            got = self.client.channel.basic_get(self.queue)
            return got if got[0] else None
        method, properties, body = wait_until(get, f"a message in {self.queue}", 30, 0.02)
        rejected_ms = now_ms()
        self.client.channel.basic_reject(method.delivery_tag, requeue=False)
        return properties, body, rejected_ms


def retry_route(site, backoff, queues=("work",), **settings):
    return site.route("retry", declare=False, target=None, backoff=backoff,
                      return_to=", ".join(f"{site.name}.{name}" for name in queues), **settings)


@pytest.mark.parametrize("kind", ["quorum", "classic"])
def test_each_rejection_waits_its_turn_and_the_last_fails(site, kind):
    route = retry_route(site, "200ms, 500ms, 2100ms")
    daemon = site.start(tiers="1s", scan_interval="1s")
    work = Work(route, kind=kind)
    work.publish(b"job", message_id="m", delay_ms=HOUR_MS, headers={"n": 1, **keyed("k", "done")})
    _, _, last_ms = work.reject()

    for retry, wait_ms in enumerate([200, 500, 2100], 1):
        properties, body, rejected_ms = work.reject()
        assert rejected_ms >= last_ms + wait_ms
        assert (body, properties.message_id, properties.headers["n"]) == (b"job", "m", 1)
        assert properties.headers["delayd-retry"] == retry
        assert properties.headers["delayd-routing-key"] == work.queue
        assert {death["queue"] for death in properties.headers["x-death"]} == {work.queue}
        last_ms = rejected_ms
    [row] = route.wait_failed(1)
    assert row.body == b"job" and "last backoff" in row.reason
    assert site.client.depth(work.queue) == 0

    daemon.ctl("failed", "retry", "--route", route.name)
    assert work.reject()[1] == b"job"


def test_a_message_returns_only_to_the_queue_that_rejected_it(site):
    route = retry_route(site, "100ms, 100ms", ["work", "mail"])
    site.start()
    work, mail, audit = (Work(route, name) for name in ("work", "mail", "audit"))
    channel, events = site.client.channel, f"{site.name}.events"
    channel.exchange_declare(events, "direct")
    for each in work, mail:
        channel.queue_bind(each.queue, events, "order.paid")
    batch = json.dumps([{"body": "1"}, {"body": "2"}]).encode()
    site.client.publish(events, batch, "order.paid", content_type=BATCH_TYPE,
                        headers={"CC": [audit.queue, mail.queue], "BCC": [audit.queue]})

    work.reject()
    for _ in range(2):
        properties, body, _ = work.reject()
        assert body == batch and "CC" not in properties.headers
        assert properties.headers["delayd-routing-key"] == "order.paid"
    route.wait_failed(1)
    assert [site.client.depth(each.queue) for each in (work, mail, audit)] == [0, 1, 0]


def test_forged_headers_reach_no_queue_outside_the_list(site):
    route = retry_route(site, "100ms")
    site.start()
    work, vault = Work(route), Work(route, "vault")

    def deaths(*queues):
        return {"x-death": [{"queue": each.queue, "reason": "rejected", "count": 1, "exchange": "",
                             "routing-keys": [vault.queue]} for each in queues]}
    for headers in [deaths(vault), deaths(vault, work), {}, {"x-death": vault.queue},
                    {"x-death": [vault.queue]}, {"x-first-death-queue": vault.queue},
                    {**deaths(work), "delayd-retry": -1}, {**deaths(work), "delayd-retry": "x"}]:
        route.publish(b"refused", routing_key=vault.queue, headers=headers)
    route.wait_failed(8)
    route.publish(b"listed", routing_key=vault.queue, headers={
        **deaths(work, vault), "CC": [vault.queue], "delayd-routing-key": vault.queue})
    assert work.reject()[1] == b"listed"
    work.publish(b"relayed", headers=deaths(vault))
    assert [work.reject()[1] for _ in range(2)] == [b"relayed"] * 2
    vault.publish(b"unlisted", headers=deaths(work))
    vault.reject()

    rows = route.wait_failed(11)
    assert "not in return_to" in next(row.reason for row in rows if row.body == b"unlisted")
    assert [site.client.depth(each.queue) for each in (work, vault)] == [0, 0]


def test_backoff_with_a_target_keeps_the_routing_key(site):
    route = site.route("retry", backoff="300ms")
    site.start()
    work = Work(route)
    work.publish(b"job")
    rejected_ms = work.reject()[2]

    [delivery] = route.expect(1, quiet=0.2)
    assert (delivery.routing_key, delivery.headers["delayd-retry"]) == (work.queue, 1)
    assert delivery.received_ms >= rejected_ms + 300


def test_a_message_that_expired_in_the_work_queue_is_not_dropped_as_a_cycle(site):
    route = retry_route(site, "100ms, 100ms, 100ms")
    site.start()
    site.client.channel.queue_declare(f"{site.name}.work", durable=True, arguments={
        "x-message-ttl": 50, "x-dead-letter-exchange": route.intake})
    site.client.publish("", b"job", f"{site.name}.work")
    assert "3 retries" in route.wait_failed(1, timeout=20)[0].reason


def test_a_deleted_work_queue_fails_its_retries(site):
    route = retry_route(site, "1s", attempts=1)
    site.start()
    work = Work(route)
    work.publish(b"job")
    work.reject()
    route.wait_pending(1)
    site.client.channel.queue_delete(work.queue)
    assert "unroutable" in route.wait_failed(1)[0].reason


def test_the_count_survives_crashes(site):
    route = retry_route(site, "1s, 1s")
    daemon = site.start()
    work = Work(route)
    work.publish(b"job")
    daemon.kill()
    work.reject()
    daemon.start()
    assert work.reject()[0].headers["delayd-retry"] == 1
    wait_until(lambda: daemon.count(route, "received") == 2, "the second rejection")
    route.wait_acked()
    crash(daemon)

    assert work.reject()[0].headers["delayd-retry"] == 2
    assert bodies(route.wait_failed(1)) == [b"job"]
