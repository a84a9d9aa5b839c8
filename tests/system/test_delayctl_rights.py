"""permissions, tried with the logins that it describes, and doctor."""

import contextlib
import shlex

import pika.exceptions
import psycopg2.errors
import pytest

from delayctl_support import HOUR_MS, answer, bodies, wait_held
from harness import free_port, wait_until


@pytest.fixture
def grant(site):
    """grant(daemon, role) makes a login on both servers, with only the rights that are printed."""
    def make(daemon, role, *options):
        login = f"{site.name} {role}'s \"login\"" if role == "producer" else f"{site.name}-{role}"
        site.broker.add_user(login, configure="^$", write="^$", read="^$")
        if role != "producer":
            site.sql(f'CREATE ROLE "{login}" LOGIN PASSWORD %s', site.postgres.password)
        for line in daemon.ctl("permissions", role, "--login", login, *options).stdout.splitlines():
            if line.startswith("rabbitmqctl"):
                _, command, _, vhost, user, configure, write, read = shlex.split(line)
                assert command == "set_permissions"
                site.broker.set_permissions(user, configure, write, read, vhost)
            elif not line.startswith("#"):
                site.sql(line)
        return login
    return make


def run_as(site, login, **settings):
    return site.daemon(amqp={"url": site.broker.url(login)},
                       postgres={"url": site.postgres.url(login)}, **settings)


def findings(daemon, *arguments, status, **options):
    """What doctor did not find in order, as {(check, route): finding}."""
    found = answer(daemon, "doctor", *arguments, status=status, **options)["findings"]
    assert all(item["remedy"] for item in found if item["verdict"] != "ok")
    return {(item["check"], item["route"]): item["finding"] for item in found
            if item["verdict"] in ("warning", "problem")}


def test_each_role_can_do_its_work_and_no_more(site, grant):
    name, channel = site.name, site.client.channel
    plain = site.route(intake=f"in+{name}", target=f"out({name})")
    fed = site.route("fed", plugin=True, target=f"fed-{name}")
    typed = site.route("typed", declare=False, target=f"typed-{name}", target_type="fanout",
                       priority_lane="100ms")
    work = f"{name}-work"
    retry = site.route("retry", declare=False, target=None, backoff="100ms", return_to=work)
    channel.queue_declare(work, durable=True, arguments={"x-dead-letter-exchange": retry.intake})
    planner = site.daemon()
    daemon = run_as(site, grant(planner, "daemon"), tiers="1s", scan_interval="1s").start()
    typed.bind()

    producer = site.connect(site.broker.url(grant(planner, "producer")))
    for route, delay_ms in ((plain, 2500), (fed, 1500), (typed, 300)):
        producer.publish(route.intake, b"produced", delay_ms=delay_ms)
    narrow = planner.ctl("permissions", "producer", "--route", "fed").stdout
    assert shlex.split(narrow.splitlines()[1])[-2] == f"^({name}\\.fed)$"
    for exchange in (plain.target, f"{name}.own.inlet", ""):
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
            producer.publish(exchange)
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
        producer.channel.basic_get(plain.intake_queue)
    own = site.connect(daemon.config["amqp"]["url"])
    for forbidden in (lambda: own.channel.basic_get(work),
                      lambda: own.channel.exchange_delete(plain.target)):
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="403"):
            forbidden()

    application, reader = grant(planner, "application"), grant(planner, "reader")
    assert site.sql("""SELECT schedule('orders', 'k', 'scheduled', now()) AS text,
                       schedule('orders', 'k', 'kept'::bytea, now() + '1h', key => 'a'),
                       reschedule('orders', 'a', now() + '2h'), cancel('orders', 'b'),
                       done('orders', 'c'), first_time('mailer', '1')""", user=application)[0][2:] \
        == (True, False, False, True)
    for login, statement in [(application, "SELECT * FROM pending"),
                             (application, "DELETE FROM message"),
                             (application, "SELECT take_back(1, 'a', NULL)"),
                             (reader, "DELETE FROM message"),
                             (reader, "SELECT cancel('orders', 'a')")]:
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            site.sql(statement, user=login)

    site.client.publish("", b"rejected", routing_key=work)
    channel.basic_reject(wait_until(lambda: channel.basic_get(work)[0]).delivery_tag, False)
    assert wait_until(lambda: channel.basic_get(work, auto_ack=True)[2]) == b"rejected"
    daemon.ctl("send", "orders", "sent")
    assert findings(daemon, status=0) == {}
    for route, count in ((plain, 3), (fed, 1), (typed, 1)):
        route.expect(count, quiet=0.2)
    assert daemon.count(fed, "fed") == 1 and "ACCESS_REFUSED" not in daemon.log

    onlooker = run_as(site, reader)
    assert [row.body for row in site.sql("SELECT * FROM pending WHERE key = 'a'", user=reader)
            + site.sql("SELECT * FROM failed", user=reader)] == [b"kept"]
    assert bodies(onlooker, "list", "--route", "orders") == ["kept"]
    assert answer(onlooker, "status")["routes"]["orders"]["held"]["store"] == 1
    for arguments in (["forecast"], ["show"], ["failed", "list"]):
        onlooker.ctl(*arguments)
    for arguments in (["pause", "orders"], ["purge", "--yes"], ["cancel", "orders", "a"]):
        assert "permission denied" in onlooker.ctl(*arguments, status=1).stderr
    assert "may not use schema" in planner.ctl("status", status=1).stderr
    daemon.close()
    for exchange in (plain.intake, plain.target, fed.target, typed.target):
        channel.exchange_delete(exchange)


def test_doctor_finds_nothing_in_a_healthy_installation_and_reaches_no_consumer(site):
    route = site.route()
    daemon = site.start()
    listing = site.broker.ctl("-p", "/", "list_bindings", "source_name", "destination_name")
    text = daemon.ctl("doctor", "--bindings", "-", stdin=listing).stdout
    assert "round trip of orders: through the intake" in text
    assert text.endswith("0 problems, 0 warnings.\n") and site.broker.password not in text
    route.expect(0, quiet=0.5)
    wait_held(daemon, route)

    site.client.channel.queue_bind(route.queue, route.intake)
    listing = site.broker.ctl("list_bindings", "source_name", "destination_name")
    [finding] = findings(daemon, "--bindings", "-", stdin=listing, status=1).values()
    assert f"{route.queue} is bound to intake" in finding
    assert route.deliveries == []
    assert "no bindings" in findings(daemon, "--bindings", "-", status=1)["bindings", None]


def test_doctor_names_each_fault(site, grant):
    site.route("missing", declare=False)
    refused = site.route("refused", declare=False, target=f"{site.name}-refused")
    ordinary = site.route("ordinary", declare=False, plugin=True)
    site.route("retry", declare=False, target=None, backoff="1s", return_to=f"{site.name}.absent")
    paused = site.route("paused")
    for route in (refused, ordinary):
        route.declare_target("topic")
    login = grant(site.daemon(), "daemon")
    site.broker.set_permissions(login, write=f"^({site.name}\\..*|amq\\.default)$")
    daemon = run_as(site, login).start()
    daemon.ctl("pause", "paused")
    paused.publish(delay_ms=HOUR_MS)
    site.sql("GRANT SELECT ON pending TO PUBLIC")

    found = findings(daemon, status=1)
    for where, cause in [(("target", "missing"), "NOT_FOUND"),
                         (("target", "refused"), "ACCESS_REFUSED"),
                         (("target", "ordinary"), "not an x-delayed-message"),
                         (("target", "retry"), "absent"),
                         (("messages", "paused"), "paused"),
                         (("rights", None), "PUBLIC")]:
        assert cause in found.pop(where), where
    assert found == {}

    daemon.stop()
    assert findings(daemon, status=1)["daemon", None] == "none is active"
    wrong = site.daemon(amqp={"url": site.broker.url(password="not-this-one")},
                        postgres={"url": site.postgres.url(port=free_port())})
    assert set(findings(wrong, status=1)) == {("store", None), ("broker", None)}
    assert "not-this-one" not in wrong.ctl("doctor", status=1).stdout


def test_doctor_and_send_do_not_hang_on_an_alarm_and_doctor_minds_durability(site):
    site.route()
    daemon = site.start()

    def set_fsync(value):
        site.sql(f"ALTER SYSTEM SET fsync = {value}")
        site.sql("SELECT pg_reload_conf()")
    with contextlib.ExitStack() as undo:
        undo.callback(set_fsync, "DEFAULT")
        undo.callback(site.broker.set_memory_alarm, False)
        set_fsync("off")
        site.broker.set_memory_alarm(True)
        wait_until(lambda: site.sql("SHOW fsync")[0][0] == "off", "the new setting")
        found = findings(daemon, status=1)
        assert "fsync is off" in found["durability", None]
        assert "has an alarm" in found["target", "orders"]
        assert "has an alarm" in daemon.ctl("send", "orders", "x", status=1).stderr
