"""delayctl import, and moving messages between installations with list --json."""

import contextlib
import json
import os
import pty
import subprocess

from delayctl_support import HOUR_MS, answer, bodies, lines, migrated, records, wait_held
from harness import field, now_ms, spawn, wait_until
from harness.daemon import build_directory


def test_a_listing_imports_elsewhere_intact_and_once(site, new_site, tmp_path):
    source = site.route(use_tiers=False)
    origin = site.start()
    typed = {"small": field("b", -1), "time": field("T", 5), "raw": field("x", b"\0\xff"),
             "nested": field("F", {"price": field("D", (2, 1999))})}
    origin.ctl("pause", "orders")
    origin.restart()
    due_ms = now_ms()
    source.publish(b"\xff\0", routing_key="a.b", due_ms=due_ms, headers=typed, priority=3,
                   message_id="m-1", delivery_mode=1)
    source.publish(b"keyed", due_ms=due_ms + 1, headers={"x-delay-key": field("S", b"k\xff")})
    source.publish(b"distant", delay_ms=40 * 24 * HOUR_MS)
    source.wait_pending(3)
    origin.stop()
    site.sql("""SELECT schedule('orders', 'k', 'outbox', now(), headers => '{"n": 1}')""")
    path = tmp_path / "orders.jsonl"
    path.write_text(origin.ctl("list", "--json").stdout)
    assert "line 1: it came from this installation" in origin.ctl("import", path, status=1).stderr

    elsewhere = new_site(site.broker, site.postgres)
    route = elsewhere.route(use_tiers=False)
    daemon = elsewhere.start()
    assert answer(daemon, "import", path)["imported"] == 4
    plain, keyed, outbox = sorted(route.expect(3), key=lambda delivery: delivery.due_ms)
    assert answer(daemon, "import", path) == {
        "imported": 0, "already_imported": 4, "other_vhosts": 0}
    assert (plain.body, plain.routing_key, plain.due_ms) == (b"\xff\0", "a.b", due_ms)
    assert {name: plain.fields[name] for name in typed} == typed
    assert (plain.properties.priority, plain.properties.message_id,
            plain.properties.delivery_mode) == (3, "m-1", 1)
    assert (keyed.headers["delayd-key"], outbox.headers["n"]) == (b"k\xff", 1)
    [distant] = route.pending()
    assert (distant.due_at, distant.received_at) in [
        (row.due_at, row.received_at) for row in source.pending()]
    assert answer(origin, "import", path, "--copy")["imported"] == 4


def test_every_bad_line_is_named_and_nothing_is_stored(site):
    route = site.route(declare=False)
    for name in ("twin", "double"):
        site.route(name, declare=False, target="shared")
    daemon = migrated(site)
    good = {"exchange": route.target, "due": now_ms(), "body": "x"}
    faults = [
        ({**good, "exchange": "nowhere"}, 'no route has exchange "nowhere"'),
        ({**good, "exchange": "shared"}, "both have its exchange"),
        ({**good, "exchange": None, "route": "odrers"}, 'unknown route "odrers"'),
        ({**good, "exchange": None, "route": "orders\0"}, "route must be text"),
        ({**good, "exchange": None}, "no route and no exchange"),
        ({**good, "vhost": "other"}, 'vhost "other"'),
        ({**good, "due": None}, "no due time"),
        ({**good, "due": "tomorrow"}, "due must be"),
        ({**good, "due": now_ms() // 1000}, "looks like seconds"),
        ({**good, "due": 2 ** 62}, "max_delay"),
        ({**good, "key": "k" * 256}, "key must be"),
        ({**good, "boddy": "x"}, "boddy"),
        ([], "object")]
    text = lines(good, *(record for record, _ in faults)) + '\n{"due": 1, "bo'
    report = daemon.ctl("import", "-", stdin=text, status=1).stderr.splitlines()
    for number, (_, cause) in enumerate(faults):
        assert report[number].startswith(f"line {number + 2}: ") and cause in report[number]
    assert report[-2].startswith("line 16: ") and "nothing was stored" in report[-1]
    assert "gave up after 20" in daemon.ctl("import", "-", stdin="x\n" * 999, status=1).stderr
    assert "cannot read" in daemon.ctl("import", site.directory / "absent", status=1).stderr
    assert "is not a file" in daemon.ctl("import", site.directory, status=1).stderr
    assert records(daemon, "list") == []


def test_a_file_as_people_type_it(site):
    site.route(declare=False)
    daemon = migrated(site)
    same = '{"due": "2030-01-31 09:00:00+01:00", "body": "same"}'
    text = "\r\n".join([
        "\ufeff" + same, "", "  " + same,
        '{"id": 7, "due": 1896076800000, "body": "first", "vhost": "old"}',
        '{"id": "7", "due": 1896076800000, "body": "repeat", "vhost": "old"}',
        '{"id": 8, "due": 1896076800000, "body": "foreign", "vhost": "/"}'])
    arguments = ("import", "-", "--route", "orders", "--vhost", "old")
    assert answer(daemon, *arguments, stdin=text) == {
        "imported": 3, "already_imported": 1, "other_vhosts": 1}
    assert answer(daemon, *arguments, stdin=text)["imported"] == 0
    assert [(record["body"], record["due"]) for record in records(daemon, "list")] == [
        (body, 1896076800000) for body in ("same", "same", "first")]


def test_an_import_that_is_killed_goes_on_where_it_was(site, tmp_path):
    route = site.route(use_tiers=False)
    daemon = migrated(site)
    path, due_ms = tmp_path / "many.jsonl", now_ms() + HOUR_MS
    path.write_text(lines(*({"id": number, "route": "orders", "due": due_ms, "body": str(number)}
                            for number in range(3500))))
    # Holding up the second batch gives the kill a fixed place to land.
    site.sql("""CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
                CREATE TRIGGER hold BEFORE INSERT ON outbox FOR EACH ROW
                WHEN (NEW.body = '1500') EXECUTE FUNCTION hold()""")
    command = [build_directory() / "delayctl", "-c", daemon.config_path, "import", path, "--json"]
    with contextlib.closing(site.postgres.connect()) as blocker:
        blocker.cursor().execute("SELECT pg_advisory_lock(1)")
        first = spawn(command, tmp_path / "import.log", daemon.env)
        wait_until(lambda: site.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "the second batch")
        first.kill()
        first.wait()
        assert len(route.pending()) == 1000

        # This one is held up too, for long enough to draw its progress on a terminal.
        screen, terminal = pty.openpty()
        second = subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE, stderr=terminal)
        os.close(terminal)
        wait_until(lambda: len(site.sql("SELECT 1 FROM pg_locks WHERE NOT granted")) == 2,
                   "the second import")
        site.sql("SELECT pg_sleep(0.2)")
    result = json.loads(second.communicate(timeout=60)[0])
    with open(screen, "rb", buffering=0) as shown:
        assert b"Storing [#" in shown.read(4096)
    assert result["already_imported"] in (1000, 2000)
    daemon.start()
    wait_held(daemon, route, store=3500)
    assert bodies(daemon, "list") == [str(number) for number in range(3500)]
