"""Starting, stopping, the advisory lock, and servers that go away."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor

from harness import holds_for, now_ms, sleep_until, wait_until


def bodies(route):
    return {delivery.body for delivery in route.deliveries}


def test_clean_restarts_under_load_lose_and_repeat_nothing(site):
    routes = [site.route("plain"), site.route("fed", plugin=True)]
    daemon = site.start(tiers="2s", scan_interval="1s", sprint_memory="256KB",
                        plugin={"capacity": 300})
    client, chance, restarting = site.connect(), random.Random(1), True

    def produce():
        count = 0
        while restarting:
            for route in routes:
                client.publish_many(route.intake, (
                    {"body": str(number), "delay_ms": chance.randrange(4500)}
                    for number in range(count, count + 100)))
            count += 100
            sleep_until(now_ms() + 150)
        return count

    with ThreadPoolExecutor() as pool:
        produced = pool.submit(produce)
        try:
            for number in (signal.SIGTERM, signal.SIGINT) * 2:
                daemon.wait_count(routes[0], "delivered", 200)
                daemon.stop(number)
                daemon.start()
        finally:
            restarting = False

    for route in routes:
        route.wait(produced.result())
        route.wait_pending(0)
        deliveries = route.expect(produced.result())
        assert sorted(int(each.body) for each in deliveries) == list(range(produced.result()))


def test_sigterm_in_the_middle_of_a_hot_spot_repeats_nothing(site):
    route = site.route()
    daemon = site.start()
    due_ms = now_ms() + 5000
    route.publish_many({"body": b"%256d" % number, "due_ms": due_ms} for number in range(10000))
    route.wait(1)
    daemon.restart()
    assert [int(each.body) for each in route.expect(10000)] == list(range(10000))


def test_kill_9_keeps_what_is_pending_and_its_due_time(site):
    route = site.route()
    daemon = site.start()
    route.publish_many({"delay_ms": 3_600_000} for _ in range(3000))
    route.publish(b"soon", delay_ms=5000)
    route.wait_acked()
    soon = route.pending()[0]
    daemon.kill()
    daemon.start()

    [delivery] = route.expect(1)
    assert delivery.due_ms == round(soon.due_at.timestamp() * 1000)
    assert delivery.headers["delayd-id"] == str(soon.id)
    route.wait_pending(3000)


def test_ids_are_not_reused_after_a_restart(site):
    route = site.route()
    daemon = site.start()
    for count in (1, 2, 3):
        route.publish()
        route.wait(count)
        route.wait_pending(0)
        route.wait_acked()
        daemon.kill()
        daemon.start()
    assert len({delivery.headers["delayd-id"] for delivery in route.expect(3)}) == 3


def test_only_the_holder_of_the_lock_works(site):
    route = site.route()
    first, second = site.start(), site.start()
    route.publish_many({"delay_ms": 500} for _ in range(100))
    route.expect(100)
    assert (second.status()["role"], first.count(route, "received")) == ("standby", 100)

    route.publish(delay_ms=2000)
    route.wait_acked()
    first.stop()
    route.expect(101)
    assert second.status()["role"] == "active"


def test_daemons_that_start_together_on_an_empty_database_agree(site):
    route = site.route()
    daemons = [site.start(wait=False) for _ in range(3)]
    for daemon in daemons:
        daemon.wait_ready()
    assert sorted(each.status()["role"] for each in daemons) == ["active", "standby", "standby"]
    route.publish(delay_ms=100)
    route.expect(1)


def test_two_names_share_the_servers(site, new_site):
    sites = [site, new_site(site.broker, site.postgres, name=f"{site.name}-b_2")]
    routes = [each.route() for each in sites]
    for each in sites:
        each.start(tiers="1s", scan_interval="1s")
    for route in routes:
        route.publish(route.site.name, delay_ms=2500)
    for route in routes:
        assert route.expect(1)[0].body.decode() == route.site.name


def test_the_broker_stopped_across_the_due_time(site):
    plain, fed = site.route("plain", attempts=1), site.route("fed", plugin=True)
    daemon = site.start(tiers="4s", scan_interval="1s")
    due_ms = now_ms() + 4500
    plain.publish(b"stored", due_ms=due_ms)
    plain.publish(b"tiered", due_ms=due_ms + 2000)
    fed.publish(b"fed", due_ms=due_ms)
    plain.wait_acked()
    fed.wait_acked()
    site.broker.stop()
    daemon.wait_ready(False)
    sleep_until(due_ms + 2500)
    assert daemon.healthy and not plain.failed()

    site.broker.start()
    assert {delivery.body for delivery in plain.expect(2)} == {b"stored", b"tiered"}
    fed.wait(1, timeout=90)
    daemon.wait_ready()
    plain.publish(b"new")
    plain.expect(3)


def test_closed_broker_connections_are_opened_again(site):
    route, login = site.route(), f"{site.name}-daemon"
    site.start(amqp={"url": site.broker.add_user(login)})
    for count in (1, 2):
        route.publish(delay_ms=1500)
        route.wait_acked()
        site.broker.close_connections(login)
        route.expect(count)


def test_nothing_is_acked_while_postgres_is_down(site):
    route = site.route()
    daemon = site.start()
    route.publish(b"stored", delay_ms=3000)
    route.wait_acked()
    site.postgres.stop()
    daemon.wait_ready(False)
    route.publish_many({"body": str(number), "delay_ms": 100} for number in range(200))
    holds_for(lambda: site.broker.held(route.intake_queue) >= 200, 3, "they wait in the broker")
    assert daemon.healthy

    site.postgres.start()
    wait_until(lambda: len(bodies(route)) == 201, "all to arrive")
    route.wait_pending(0)


def test_a_terminated_database_session_is_opened_again(site):
    route = site.route()
    site.start()
    route.publish(delay_ms=2000)
    route.wait_acked()
    assert site.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s",
                    site.postgres.user)
    route.publish(delay_ms=100)
    wait_until(lambda: len({each.headers["x-delay"] for each in route.deliveries}) == 2, "both")


def test_servers_that_are_away_at_start_are_waited_for(site):
    route = site.route()
    site.broker.stop()
    site.postgres.stop()
    daemon = site.start(wait=False)
    daemon.wait(lambda: daemon.healthy, "the loop to run")
    holds_for(lambda: not daemon.ready, 1, "it is not ready")
    daemon.stop()
    daemon.start(wait=False)
    site.postgres.start()
    site.broker.start()

    daemon.wait_ready()
    route.publish(delay_ms=100)
    route.expect(1)


def test_a_broker_alarm_blocks_neither_the_loop_nor_the_intake(site):
    route = site.route()
    daemon = site.start()
    daemon.stop()
    route.publish_many({"body": b"%5000d" % number} for number in range(1500))
    site.broker.set_memory_alarm(True)
    daemon.start(wait=False)

    route.wait_acked()
    holds_for(lambda: daemon.healthy, 2, "the loop runs")
    assert len(route.deliveries) < 1500
    site.broker.set_memory_alarm(False)
    assert [int(delivery.body) for delivery in route.expect(1500)] == list(range(1500))
