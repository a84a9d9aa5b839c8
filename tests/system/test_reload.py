"""SIGHUP: every change takes effect, and no message is lost, repeated or early on the way."""

import contextlib
import itertools
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness import holds_for, wait_until

HOUR_MS = 3_600_000


def reload(daemon):
    before = daemon.status()["reloads"]
    daemon.reload()
    daemon.wait(lambda: daemon.status()["reloads"] > before, "the reload")
    assert daemon.status()["reload_error"] is None


@contextlib.contextmanager
def traffic(site, *routes):
    """Publishes numbered messages in the background. Yields the list of confirmed bodies."""
    client, confirmed, finished = site.connect(), [], threading.Event()

    def publish():
        for number, route in enumerate(itertools.cycle(routes)):
            if finished.wait(0.01):
                return
            bodies = [b"%d.%d" % (number, index) for index in range(10)]
            client.publish_many(route.intake, (
                {"body": body, "delay_ms": 350 * index} for index, body in enumerate(bodies)))
            confirmed.extend(bodies)

    with ThreadPoolExecutor(1) as pool:
        producer = pool.submit(publish)
        try:
            yield confirmed
        finally:
            finished.set()
        producer.result()


def reload_under(confirmed, daemon):
    """Reloads, with new messages both before and after."""
    for step in (lambda: reload(daemon), daemon.wait_ready):
        goal = len(confirmed) + 100
        wait_until(lambda: len(confirmed) >= goal, "traffic")
        step()


def assert_each_arrives_once(confirmed, *routes):
    def deliveries():
        return [delivery for route in routes for delivery in route.deliveries]
    wait_until(lambda: len(deliveries()) >= len(confirmed),
               lambda: f"{len(confirmed)} deliveries; {len(deliveries())} came")
    time.sleep(1.5)
    arrived = Counter(delivery.body for delivery in deliveries())
    assert not Counter(confirmed) - arrived, "lost"
    assert not arrived - Counter(confirmed), "repeated"
    assert all(delivery.received_ms >= delivery.due_ms for delivery in deliveries())


def test_settings_change_under_load(site):
    orders, plugged = site.route("orders"), site.route("plugged", plugin=True)
    daemon = site.start(tiers="1s", scan_interval="1s")
    moved = site.route("moved")
    changes = [
        ("delayd", {}),
        ("delayd", {"tiers": "2s"}),
        ("delayd", {"sprint_memory": "64KB", "scan_interval": "2s"}),
        ("plugin", {"capacity": 5}),
        ("route orders", {"rate": 2000, "attempts": 3}),
        ("route orders", {"target": moved.target}),
        ("route added", {"target": moved.target}),
        ("delayd", {"tiers": "", "sprint_memory": "8MB"}),
        ("plugin", {"capacity": 0}),
    ]
    with traffic(site, orders, plugged) as confirmed:
        for section, settings in changes:
            daemon.config.setdefault(section, {}).update(settings)
            reload_under(confirmed, daemon)
    site.client.publish(f"{site.name}.added", b"added")
    assert_each_arrives_once(confirmed + [b"added"], orders, plugged, moved)
    assert orders.deliveries and len(moved.deliveries) > 1
    assert 'delayd_disconnects_total{server="broker"} 0' in daemon.get("/metrics")[1]


def test_a_route_removed_and_put_back_under_load(site):
    orders, mail = site.route("orders"), site.route("mail")
    daemon = site.start(tiers="1s", scan_interval="1s")
    with traffic(site, orders, mail) as confirmed:
        for _ in range(2):
            settings = daemon.config.pop("route mail")
            reload_under(confirmed, daemon)
            daemon.config["route mail"] = settings
            reload_under(confirmed, daemon)
    assert_each_arrives_once(confirmed, orders, mail)


def test_a_removed_route_holds_its_messages(site):
    route = site.route()
    daemon = site.start()
    route.publish(b"stored", delay_ms=3000)
    route.wait_pending(1)
    settings = daemon.config.pop("route orders")
    reload(daemon)
    daemon.wait(lambda: daemon.status()["routes"]["orders"]["waiting"] == "removed", "the reason")
    route.publish(b"queued")
    holds_for(lambda: not route.deliveries, 3.5, "nothing is delivered")
    daemon.config["route orders"] = settings
    reload(daemon)
    assert {delivery.body for delivery in route.expect(2)} == {b"stored", b"queued"}


def test_logins_and_password_files_change_under_load(site, tmp_path):
    route = site.route()
    old, new = f"{site.name}-old", f"{site.name}-new"
    site.broker.add_user(new)
    daemon = site.start(amqp={"url": site.broker.add_user(old)}, tiers="1s", scan_interval="1s")
    password_file = tmp_path / "password"

    def logins():
        return site.broker.eval("[catch rabbit_reader:info(Pid, [user])"
                                " || Pid <- rabbit_networking:local_connections()]")

    def sessions():
        return site.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = %s", new)

    with traffic(site, route) as confirmed:
        password_file.write_text(site.broker.password + "\n")
        daemon.config["amqp"] = {"url": site.broker.url(new, "x"), "password_file": password_file}
        reload_under(confirmed, daemon)
        daemon.wait(lambda: new in logins() and old not in logins(), "the new login")

        site.broker.eval(f'ok = rabbit_auth_backend_internal:change_password('
                         f'<<"{new}">>, <<"ro;ta#ted">>, <<"tests">>)')
        password_file.write_text("ro;ta#ted\n")
        reload_under(confirmed, daemon)

        daemon.config["postgres"]["url"] += f"?application_name={new}"
        reload_under(confirmed, daemon)
        daemon.wait(sessions, "the new session")
    assert_each_arrives_once(confirmed, route)


def test_limits_and_tiers_apply_to_the_next_message(site):
    route = site.route()
    daemon = site.start(tiers="")
    route.publish(b"before", delay_ms=3 * HOUR_MS)
    route.wait_pending(1)
    daemon.config["delayd"].update(tiers="1h", max_delay="4h")
    reload(daemon)
    route.publish(b"too far", delay_ms=5 * HOUR_MS)
    route.publish(b"tiered", delay_ms=3 * HOUR_MS)
    route.wait_failed(1)
    daemon.wait(lambda: daemon.status()["routes"]["orders"]["held"]["tiers"] == 1, "the tier")
    assert len(route.pending()) == 1


def test_logging_changes(site):
    daemon = site.start(log_level="error")
    assert daemon.log == ""
    daemon.config["delayd"].update(log_level="info", log_format="json")
    reload(daemon)
    daemon.stop()
    assert "info" in {json.loads(line)["level"] for line in daemon.log.splitlines()}


def test_a_bad_file_changes_nothing_and_says_why(site):
    route, other = site.route(), site.route("other")
    daemon = site.start()
    daemon.config["route orders"]["target"] = other.target
    daemon.config["route other"]["atempts"] = 3
    daemon.reload()
    daemon.wait_log(r"\.ini:\d+: unknown setting \"atempts\": did you mean attempts\?")
    assert "atempts" in daemon.status()["reload_error"]
    assert "\ndelayd_reload_failed 1\n" in daemon.get("/metrics")[1]
    route.publish()
    route.wait(1)

    del daemon.config["route other"]["atempts"]
    reload(daemon)
    assert "\ndelayd_reload_failed 0\n" in daemon.get("/metrics")[1]
    route.publish()
    other.expect(1)


def test_what_needs_a_restart_is_named_and_the_rest_applies(site):
    route, other = site.route(), site.route("other")
    daemon = site.start()
    daemon.config["delayd"].update(name=f"{site.name}x", listen="")
    daemon.config["amqp"]["url"] = site.broker.url(vhost="elsewhere")
    daemon.config["route orders"]["target"] = other.target
    daemon.reload()
    line = daemon.wait_log(r".*name, listen, the vhost.*")[0]
    assert "restart" in line
    assert daemon.ready
    route.publish()
    other.expect(1)
