"""Local timers: order, bounded memory, retries, the failed list, and one route's trouble."""

import random

import pytest

from harness import holds_for, now_ms, wait_until


def numbers(deliveries):
    return [int(delivery.body) for delivery in deliveries]


def direct_route(site, name="orders", **settings):
    """A route whose consumer is bound to the key "bound" only."""
    route = site.route(name, declare=False, **settings)
    route.declare_target("direct")
    route.bind("bound")
    return route


def test_order_is_by_due_time_then_arrival_even_beyond_sprint_memory(site):
    route = site.route()
    daemon = site.start(sprint_memory="64KB")
    start_ms, chance = now_ms() + 8000, random.Random(1)
    due_ms = [start_ms + 100 * chance.randrange(10) for _ in range(2000)]
    route.publish_many({"body": b"%500d" % number, "due_ms": due}
                       for number, due in enumerate(due_ms))
    route.wait_acked()
    assert 0 < daemon.count(route, "sprint_bytes") <= 64 * 1024

    assert numbers(route.expect(2000)) == sorted(range(2000), key=due_ms.__getitem__)
    route.wait_pending(0)


def test_a_sooner_message_gets_into_a_full_sprint(site):
    route = site.route()
    site.start(sprint_memory="64KB")
    route.publish_many({"body": bytes(1000), "delay_ms": 200_000} for _ in range(300))
    route.wait_acked()
    route.publish(b"soon", delay_ms=500)
    route.publish(b"overdue", due_ms=now_ms() - 60_000)
    assert {delivery.body for delivery in route.expect(2)} == {b"soon", b"overdue"}


def test_a_message_larger_than_sprint_memory_is_delivered(site):
    route = site.route()
    site.start(sprint_memory="64KB")
    body = random.Random(1).randbytes(3_000_000)
    route.publish(body, delay_ms=500)
    route.publish(b"after", delay_ms=600)
    assert [delivery.body == body for delivery in route.expect(2)] == [True, False]


def test_messages_due_after_the_next_scan_are_picked_up(site):
    route = site.route()
    site.start(tiers="", scan_interval="1s")
    start_ms = now_ms() + 2000
    route.publish_many({"body": str(number), "due_ms": start_ms + 10 * number}
                       for number in range(400))
    assert numbers(route.expect(400)) == list(range(400))


def test_a_hot_spot_arrives_once_and_in_order(site):
    route = site.route()
    site.start(sprint_memory="1MB")
    due_ms = now_ms() + 6000
    route.publish_many({"body": b"%256d" % number, "due_ms": due_ms} for number in range(15000))
    assert numbers(route.expect(15000, timeout=120)) == list(range(15000))
    route.wait_pending(0)


def test_an_unroutable_message_is_retried_with_growing_pauses_then_failed(site):
    route = direct_route(site, attempts=3)
    site.start()
    route.publish(b"lost", routing_key="unbound", message_id="an id", delay_ms=100)
    route.publish(b"found", routing_key="bound", delay_ms=200)

    [row] = route.wait_failed(1)
    assert (row.body, row.routing_key, row.attempts) == (b"lost", b"unbound", 3)
    assert b"an id" in row.properties and "unroutable" in row.reason.lower()
    assert (row.failed_at - row.due_at).total_seconds() >= 1 + 2
    [delivery] = route.expect(1)
    assert delivery.body == b"found"
    assert route.pending() == []


def test_a_retry_steps_out_of_line_and_arrives_once_there_is_a_binding(site):
    route = direct_route(site)
    daemon = site.start()
    due_ms = now_ms() + 300
    route.publish(b"first", routing_key="late", due_ms=due_ms)
    route.publish(b"second", routing_key="bound", due_ms=due_ms)
    route.wait(1)
    daemon.wait_count(route, "retried", 1)
    route.bind("late")

    second, first = route.expect(2)
    assert (first.body, first.due_ms) == (b"first", due_ms)
    assert first.headers["delayd-attempt"] >= 2 and "delayd-attempt" not in second.headers


def test_attempts_are_remembered_over_a_restart(site):
    route = direct_route(site, attempts=4)
    daemon = site.start()
    route.publish(routing_key="unbound")
    wait_until(lambda: [row for row in route.pending() if row.attempts >= 2], "two attempts")
    daemon.restart()
    assert route.wait_failed(1)[0].attempts == 4
    assert daemon.count(route, "retried") <= 1


def test_returns_are_matched_to_their_messages_when_confirms_are_out_of_order(site):
    route = direct_route(site, attempts=1)
    slow = f"{site.name}.quorum"
    site.client.channel.queue_declare(slow, durable=True, arguments={"x-queue-type": "quorum"})
    site.client.channel.queue_bind(slow, route.target, "quorum")
    site.start()
    keys = random.Random(1).choices(["bound", "quorum", "unbound"], k=1500)
    due_ms = now_ms() + 2000
    route.publish_many({"body": str(number), "routing_key": key, "due_ms": due_ms}
                       for number, key in enumerate(keys))

    def sent_to(wanted):
        return [number for number, key in enumerate(keys) if key == wanted]
    assert sorted(numbers(route.wait_failed(keys.count("unbound")))) == sent_to("unbound")
    assert numbers(route.expect(keys.count("bound"))) == sent_to("bound")
    assert site.client.depth(slow) == keys.count("quorum")


def test_unroutable_drop_drops(site):
    route = direct_route(site, unroutable="drop")
    daemon = site.start()
    route.publish(routing_key="unbound")
    daemon.wait_count(route, "dropped", 1)
    route.wait_pending(0)
    assert route.failed() == []


def test_a_refusing_queue_causes_copies_with_one_id_in_the_others(site):
    route = site.route(attempts=2)
    full = f"{site.name}.full"
    site.client.channel.queue_declare(
        full, durable=True, arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
    site.client.channel.queue_bind(full, route.target, "#")
    site.start()
    route.publish(b"refused")

    [row] = route.wait_failed(1)
    assert (row.body, row.attempts) == (b"refused", 2)
    assert {delivery.headers["delayd-id"] for delivery in route.expect(2)} == {str(row.id)}


def test_a_missing_target_uses_no_attempts_and_holds_up_no_other_route(site):
    broken, healthy = site.route("broken", declare=False, attempts=1), site.route("healthy")
    daemon = site.start()
    for route in (broken, healthy):
        route.publish_many({"body": str(number), "delay_ms": 200} for number in range(50))
    healthy.expect(50)
    daemon.wait_log(broken.target)
    holds_for(lambda: not broken.failed(), 2, "nothing has failed")

    # A target with no binding yet would rightly use up the one attempt.
    daemon.stop()
    broken.declare_target()
    broken.bind()
    daemon.start()
    assert numbers(broken.expect(50)) == list(range(50))


def test_a_target_that_is_deleted_and_declared_again_is_found(site):
    route = site.route()
    daemon = site.start()
    route.publish(b"before")
    route.wait(1)
    site.client.channel.exchange_delete(route.target)
    route.publish(b"during")
    daemon.wait_log(route.target)
    route.declare_target()
    route.bind()
    assert route.expect(2)[1].body == b"during"


def test_a_refused_permission_makes_messages_wait(site):
    route, login = site.route(attempts=1), f"{site.name}-daemon"
    url = site.broker.add_user(login, write=r"^(?!.*\.target\.)")
    daemon = site.start(amqp={"url": url})
    route.publish()
    daemon.wait_log("ACCESS_REFUSED")
    holds_for(lambda: not route.failed(), 2, "nothing has failed")
    site.broker.set_permissions(login)
    route.expect(1)


def test_the_message_that_closes_the_channel_is_found_and_failed_alone(site):
    route, other = site.route(), site.route("other")
    login = f"{site.name}-shop"
    producer = site.connect(site.broker.add_user(login))
    # Without the impersonator tag, the broker answers another login's user_id with 406.
    site.start(amqp={"keep_user_id": True})
    due_ms = now_ms() + 2000
    producer.publish_many(route.intake, (
        {"body": str(number), "due_ms": due_ms, "user_id": login if number in (20, 41) else None}
        for number in range(60)))
    other.publish_many({"due_ms": due_ms} for _ in range(60))

    failed = route.wait_failed(2)
    assert numbers(failed) == [20, 41] and all("user_id" in row.reason for row in failed)
    route.wait_pending(0)
    wait_until(lambda: set(numbers(route.deliveries)) == set(range(60)) - {20, 41}, "the rest")
    other.expect(60)


def test_a_lowered_max_message_size_fails_only_what_is_above_it(new_broker, postgres, new_site):
    site = new_site(new_broker(), postgres)
    route = site.route()
    daemon = site.start(tiers="2s", scan_interval="1s")
    daemon.stop()
    route.publish(bytes(300_000))
    # Each is small enough, but a bundle of them is not.
    route.publish_many({"body": b"%20000d" % number, "delay_ms": 4000} for number in range(50))
    site.broker.config["max_message_size"] = 100_000
    site.broker.stop()
    site.broker.start()
    daemon.start()

    [row] = route.wait_failed(1)
    assert len(row.body) == 300_000 and "size" in row.reason
    wait_until(lambda: len(set(numbers(route.deliveries))) == 50, "the small ones")


def test_routes_take_turns_during_a_burst(site):
    burst, quiet = site.route("burst"), site.route("quiet", declare=False)
    quiet.declare_target()
    site.client.channel.queue_bind(burst.queue, quiet.target, "#")
    daemon = site.start()
    due_ms = now_ms() + 8000
    burst.publish_many({"body": bytes(256), "due_ms": due_ms} for _ in range(12000))
    quiet.publish(b"quiet", due_ms=due_ms + 1)
    daemon.wait_count(quiet, "received", 1)

    bodies = [delivery.body for delivery in burst.expect(12001, timeout=120)]
    assert bodies.index(b"quiet") < 10000


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_a_queue_that_has_stalled_holds_up_no_other_route(site, queue_type):
    """The broker stops reading a connection that keeps publishing to such a queue."""
    stuck, other = site.route("stuck", declare=False), site.route("other")
    stuck.declare_target()
    stuck.bind(queue_type=queue_type)
    daemon = site.start()
    with site.broker.queue_stalled(stuck.queue):
        stuck.publish_many({"body": str(number)} for number in range(3000))
        daemon.wait_count(stuck, "received", 3000)
        stuck.wait_acked()
        other.publish(b"plain")
        # This one also needs a mark to get through its intake.
        other.publish(b"keyed", delay_ms=200, headers={"x-delay-key": "k"})
        other.wait(2, timeout=20)
        assert not stuck.deliveries
    assert numbers(stuck.expect(3000)) == list(range(3000))


def test_more_routes_than_connections_all_deliver(site):
    routes = [site.route(f"r{number}") for number in range(12)]
    site.start()
    for route in routes:
        route.publish(route.name.encode())
    assert all(route.wait(1)[0].body == route.name.encode() for route in routes)
    assert site.broker.connection_names().count(f"{site.name} delivery") == 8
