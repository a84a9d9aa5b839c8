"""delayctl's usage, and its ways of looking: status, forecast, list and show."""

import re

from delayctl_support import (
    HOUR_MS, answer, bodies, lines, migrated, records, route_status, wait_held, wait_waiting)
from harness import field, free_port, now_ms


def test_misuse_is_named_before_any_server_is_asked(site):
    site.route(declare=False)
    daemon = site.daemon(postgres={"url": site.postgres.url(port=free_port())})
    for arguments, cause in [
            ([], "a command is needed"),
            (["stat"], '"stat" is not a command'),
            (["failed"], "list, retry or drop"),
            (["pause"], "pause needs ROUTE"),
            (["purge", "orders", "--yes"], 'did not expect "orders"'),
            (["purge", "--limit", "5"], "--limit does not go with"),
            (["purge", "--route", "a", "--route", "b"], "only once"),
            (["list", "--colour"], "--colour is not an option"),
            (["list", "--route"], "--route needs a value"),
            (["list", "--header", "shop"], "NAME=VALUE"),
            (["list", "--limit", "0"], "above 0"),
            (["list", "--due-before", "1h"], "is not a time"),
            (["list", "--due-before", "2030-01-01T00:00:00"], "is not a time"),
            (["list", "--due-before", "1900000000"], "looks like seconds"),
            (["send", "orders"], "needs a BODY"),
            (["send", "orders", "x", "--delay", "5"], "has no unit"),
            (["send", "orders", "x", "--delay", "3651d"], "max_delay"),
            (["send", "orders", "x", "--action", "done"], "needs x-delay-key"),
            (["send", "orders", "x", "--routing-key", "k" * 256], "at most 255"),
            (["permissions", "boss"], "a ROLE is")]:
        assert cause in daemon.ctl(*arguments, status=64).stderr, arguments
    assert "--due-before" in daemon.ctl("failed", "retry", "--help").stdout
    refusal = daemon.ctl("status", status=1).stderr
    assert "PostgreSQL" in refusal and site.postgres.password not in refusal
    daemon.config_path.write_text("[delayd]\ncolour = red\n")
    assert "colour" in daemon.ctl("status", status=78).stderr


def test_migrate_makes_the_schema_and_the_routes_known(site):
    site.route(declare=False)
    daemon = site.daemon()
    assert "delayctl migrate" in daemon.ctl("status", status=1).stderr
    first, second = answer(daemon, "migrate"), answer(daemon, "migrate")
    assert first["from"] == 0 and first["to"] == second["from"] == second["to"] > 0
    site.sql("SELECT schedule('orders', 'k', 'x', now())")
    assert [(record["place"], record["body"]) for record in records(daemon, "list")] == [
        ("outbox", "x")]
    assert "the file has orders" in daemon.ctl("list", "--route", "odrers", status=1).stderr


def test_status_counts_every_place_with_and_without_the_daemon_and_the_broker(site):
    plain, fed = site.route(), site.route("fed", plugin=True, use_tiers=False)
    lost = site.route("lost", declare=False)
    daemon = site.start()
    lost.publish(b"no target")
    plain.publish_many([{"delay_ms": 5 * HOUR_MS}] * 3 + [{"delay_ms": HOUR_MS}] * 2)
    plain.publish(headers={"x-delay": "soon"})
    fed.publish_many([{"delay_ms": HOUR_MS}] * 4)
    wait_held(daemon, plain, tiers=3, store=2, failed=1)
    wait_held(daemon, fed, plugin=4)
    wait_waiting(daemon, lost, "target missing")
    status = answer(daemon, "status")
    assert (status["daemon"]["active"], status["daemon"]["pid"]) == (True, daemon.process.pid)
    assert [node["load"] for node in status["nodes"]] == [4]
    assert status["routes"]["lost"]["oldest_overdue_ms"] > 0
    assert status["routes"]["orders"]["oldest_overdue_ms"] == 0
    text = daemon.ctl("status").stdout
    assert re.search(r"^orders +0 +0 +3 +2 +0 +1 +- +-$", text, re.M), text
    assert "target missing: declare the target" in text
    assert answer(daemon, "forecast", "--route", "orders")["total"] == 5

    daemon.stop()
    plain.publish(b"waits in the intake")
    site.sql("SELECT schedule('orders', 'k', 'x', now() + '1h'), done('orders', 'not a message')")
    wait_held(daemon, plain, intake=1, outbox=1, tiers=3, store=2, failed=1)
    assert route_status(daemon, plain)["waiting"] == "no daemon"
    assert "NO DAEMON IS ACTIVE" in daemon.ctl("status").stdout

    cut_off = site.daemon(amqp={"url": site.broker.url(port=free_port())})
    status = answer(cut_off, "status")
    assert status["broker_error"] and [node["load"] for node in status["nodes"]] == [4]
    assert re.search(r"^orders +\? +1 +3 +2", cut_off.ctl("status").stdout, re.M)


def test_forecast_finds_hot_spots_and_carries_a_backlog_over(site):
    site.route("slow", declare=False, rate=2)
    site.route("fast", declare=False)
    daemon = migrated(site)
    assert daemon.ctl("forecast").stdout == "Nothing is pending.\n"
    hour_ms = (now_ms() // HOUR_MS + 3) * HOUR_MS
    due = ([("slow", hour_ms - 1000)] * 120 + [("slow", hour_ms + 9000)] * 20
           + [("fast", hour_ms + 2 * HOUR_MS + 1000 * n) for n in range(300)]
           + [("fast", hour_ms + 3 * HOUR_MS)] * 300 + [("fast", 0)]
           + [("fast", hour_ms + 99 * HOUR_MS)])
    daemon.ctl("import", "-", stdin=lines(*({"route": route, "due": at} for route, at in due)))

    forecast = answer(daemon, "forecast", "--rate", "10")
    assert (forecast["total"], forecast["step_ms"]) == (742, HOUR_MS)
    assert (forecast["overdue"]["count"], forecast["later"]) == (1, 1)
    assert [((step["from_ms"] - hour_ms) // HOUR_MS, step["count"], step["drain_ms"])
            for step in forecast["steps"] if step["count"]] == [
        (-1, 120, 60_000), (0, 20, 60_000), (2, 300, 100), (3, 300, 30_000)]
    chart = daemon.ctl("forecast", "--rate", "10").stdout
    assert re.search(r" 120  #{16} +1m \(slow\)\n.* 20  ### +1m \(slow\)\n", chart), chart
    assert answer(daemon, "forecast", "--span", "7d")["later"] == 0


def test_filters_select_alike_in_every_place(site):
    route, other = site.route(use_tiers=False), site.route("fed", plugin=True)
    daemon = site.start()
    due_ms = now_ms() + HOUR_MS
    route.publish(b"a", due_ms=due_ms, routing_key="x.y", message_id="m-1",
                  headers={"shop": "north", "count": field("u", 7)})
    route.publish(b"b", due_ms=due_ms + 1, headers={"x-delay-key": "order:1", "note": "north m-1"})
    route.publish(b"c", due_ms=due_ms + 2, headers={
        "x-delay-group": "g", "x-delay-seq": 1, "x-delay-size": 2, "shop": "north"})
    other.publish(b"d", due_ms=due_ms + 3, routing_key="x.y", message_id="m-2")
    route.wait_pending(3)
    other.wait_pending(1, "plugin")
    daemon.stop()
    split_ms = now_ms() + 1
    site.sql("""SELECT pg_sleep(0.01), schedule('orders', 'z', 'e', now() + '2h', key => 'order:2',
                headers => '{"count": 7}', properties => '{"message_id": "m-1"}')""")

    listed = {record["body"]: record for record in records(daemon, "list")}
    assert {body: record["place"] for body, record in listed.items()} == {
        "a": "store", "b": "store", "c": "group", "d": "plugin", "e": "outbox"}
    assert listed["a"]["id"] == route.pending()[0].id and listed["a"]["due"] == due_ms
    for arguments, expected in [
            (["--route", "Orders"], "abce"),
            (["--id", listed["c"]["id"], "--id", listed["d"]["id"]], "cd"),
            (["--id", "nonsense"], ""),
            (["--message-id", "m-1"], "ae"),
            (["--message-id", "m-1", "--message-id", "m-2"], "ade"),
            (["--routing-key", "x.y"], "ad"),
            (["--routing-key", "'; DROP TABLE message; --"], ""),
            (["--header", "shop=north"], "ac"),
            (["--header", "count=7"], "ae"),
            (["--header", "count=7", "--header", "shop=north"], "a"),
            (["--key", "order:1"], "b"),
            (["--key-prefix", "order:"], "be"),
            (["--key-prefix", "%"], ""),
            (["--key-prefix", "x", "--key-prefix", "order:2"], "e"),
            (["--due-before", due_ms + 1], "a"),
            (["--due-after", due_ms + 1, "--due-before", "+90m"], "bcd"),
            (["--received-before", split_ms], "abcd"),
            (["--received-after", split_ms], "e"),
            (["--received-before", "-1h"], "")]:
        assert "".join(sorted(bodies(daemon, "list", *arguments))) == expected, arguments
        counted = answer(daemon, "purge", *arguments)
        assert counted["matching"] + counted["in_plugin"] + counted["in_outbox"] == len(expected)


def test_a_long_listing_is_complete_and_in_order(site):
    route = site.route(use_tiers=False)
    daemon = site.start()
    due_ms = now_ms() + HOUR_MS
    sent = [str(number).ljust(3_000_000 if number < 5 else 1) for number in range(2500)]
    route.publish_many({"body": body, "due_ms": due_ms, "routing_key": "k"} for body in sent)
    wait_held(daemon, route, store=2500)
    assert bodies(daemon, "list") == bodies(daemon, "list", "--routing-key", "k") == sent
    table = daemon.ctl("list")
    assert len(table.stdout.splitlines()) == 21 and "more than 20" in table.stderr
    assert len(records(daemon, "list", "--limit", 1200)) == 1200


def test_producers_bytes_cannot_act_on_the_terminal(site):
    route = site.route()
    daemon = site.start()
    evil = "\x1b[2J\u009b\n"
    route.publish(b"\x00\xff" + evil.encode(), routing_key=evil, delay_ms=HOUR_MS,
                  headers={evil: evil, "x-delay-key": evil}, message_id=evil)
    route.publish("grüße", headers={"x-delay": evil})
    [pending], [failed] = route.wait_pending(1), route.wait_failed(1)
    for arguments in (["list"], ["failed", "list"], ["show"], ["--json", "show"]):
        text = daemon.ctl(*arguments).stdout
        assert text.replace("\n", "").isprintable() and "[2J" in text, arguments
    shown = daemon.ctl("show", failed.id).stdout
    assert "grüße" in shown and "x-delay must be a number" in shown and pending.id not in shown
    assert r"\x00\xff\x1b" in daemon.ctl("show", pending.id).stdout
    assert "no pending or failed" in daemon.ctl("show", "nonsense", status=1).stderr
