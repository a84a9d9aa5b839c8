"""schedule() and first_time() in callers' transactions, and who may call them."""

import contextlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import psycopg2.errors
import psycopg2.extras
import pytest

from feature_support import (
    REPEATABLE, Caller, ask, bodies, crash, direct_route, member, settled)
from harness import free_port, now_ms, spawn, wait_until
from harness.processes import HOST, end, is_listening, wait_for_server


def test_a_scheduled_message_arrives_whole_and_never_early(site):
    route = site.route()
    site.start()
    due_ms = now_ms() + 700
    site.sql("""SELECT schedule('orders', 'a.é', 'text é', now()) AS text,
                schedule('orders', '', %s, to_timestamp(%s / 1000.0) + '1 microsecond',
                         headers => '{"n": 1, "x-delay": 3600000, "delayd-id": "mine"}',
                         properties => '{"message_id": "m", "priority": 3}')""",
             b"\x00\xff", due_ms)

    text, raw = settled(route)
    assert (text.routing_key, text.body.decode()) == ("a.é", "text é")
    assert text.properties.delivery_mode == 2
    assert (raw.body, raw.due_ms, raw.headers["n"]) == (b"\x00\xff", due_ms + 1, 1)
    assert (raw.properties.message_id, raw.properties.priority) == ("m", 3)
    assert raw.headers["delayd-id"] != "mine"


def test_only_what_commits_is_sent_however_late_and_an_open_transaction_blocks_nothing(site, stack):
    route = site.route()
    daemon = site.start()
    late, crashed, undone = (Caller(site, stack) for _ in range(3))
    for caller, body in (late, "late"), (crashed, "after a crash"), (undone, "undone"):
        caller.ask("schedule('orders', '', %s, now())", body)
    late.connection.cursor().execute("""
        SAVEPOINT a; SELECT schedule('orders', '', 'undone', now()); ROLLBACK TO a;
        SAVEPOINT b; SELECT schedule('orders', '', 'nested', now()); RELEASE b""")
    ask(site, "schedule('orders', '', 'prompt', now())")
    route.expect(1)
    undone.rollback()
    late.commit()
    route.wait(3)
    route.wait_pending(0)
    crash(daemon)
    route.expect(3, quiet=0.5)
    crashed.commit()

    assert bodies(settled(route)) == [b"prompt", b"late", b"nested", b"after a crash"]


def test_transactions_that_commit_in_any_order_are_each_sent_once(site, stack):
    route = site.route()
    site.start()

    def produce(number, caller):
        for turn in range(150):
            caller.ask("schedule('orders', '', %s, now())", f"{number} {turn}")
            caller.ask("pg_sleep(random() ^ 20 * 0.2)")
            caller.rollback() if turn % 5 == 0 else caller.commit()
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(produce, range(6), [Caller(site, stack) for _ in range(6)]))

    assert sorted(bodies(settled(route))) == sorted(
        b"%d %d" % (number, turn) for number in range(6) for turn in range(150) if turn % 5)


def test_a_large_statement_is_drained_in_order_through_crashes_of_both(site):
    route = site.route()
    daemon = site.start()
    site.sql("SELECT count(schedule('orders', '', n::text, now()))"
             " FROM generate_series(1, 12000) n")
    route.wait(1)
    crash(daemon)
    route.wait(5000)
    site.postgres.kill()
    site.postgres.start()

    deliveries = settled(route)
    assert list(dict.fromkeys(map(int, bodies(deliveries)))) == list(range(1, 12001))
    assert len({each.headers["delayd-id"] for each in deliveries}) == 12000
    assert len(deliveries) <= 12000 + 2 * REPEATABLE


def test_rows_restored_from_a_server_with_higher_transaction_ids_are_sent(site):
    route = site.route()
    daemon = site.start()
    daemon.stop()
    ask(site, "schedule('orders', '', 'restored', now())")
    site.sql("UPDATE outbox SET txid = '4000000000'")
    daemon.start()
    assert bodies(route.expect(1, quiet=0, timeout=20)) == [b"restored"]
    ask(site, "schedule('orders', '', 'new', now())")
    assert bodies(settled(route)) == [b"restored", b"new"]


def test_an_unroutable_message_is_failed_and_can_be_retried(site):
    route = direct_route(site, attempts=2)
    daemon = site.start()
    ask(site, "schedule('orders', 'unbound', 'x', now())")
    [row] = route.wait_failed(1)
    assert row.attempts == 2 and "unroutable" in row.reason
    route.bind("unbound")
    daemon.ctl("failed", "retry", "--route", route.name)

    assert [each.headers["delayd-id"] for each in settled(route)] == [row.id]
    assert route.failed() == []


def test_bad_arguments_are_errors_that_name_the_cause(site):
    route = site.route()
    site.daemon(max_delay="1d").ctl("migrate")
    ask(site, "schedule('orders', '', 'kept', now(), key => 'k')")
    good = "schedule('orders', '', '', now(), "
    for expression, cause in [
            ("schedule('nowhere', '', '', now())", "unknown route 'nowhere'"),
            ("cancel(NULL, 'k')", "unknown route"), ("done('orders', NULL)", "key must"),
            ("schedule('orders', NULL, '', now())", "routing_key"),
            ("schedule('orders', repeat('é', 128), '', now())", "routing_key"),
            ("schedule('orders', '', NULL, now())", "body"),
            ("schedule('orders', '', '', NULL, key => 'k', action => 'if-new')", "due_at"),
            ("schedule('orders', '', '', 'infinity')", "due_at"),
            ("reschedule('orders', 'k', now() + '25h')", "max_delay"),
            (good + "key => '')", "key must"), (good + "key => repeat('k', 256))", "key must"),
            (good + "action => 'cancel')", "needs a key"),
            (good + "key => 'k', action => 'drop')", "'drop'"),
            (good + "headers => '[]')", "headers must"),
            (good + """headers => '{"x-delay-key": {}}')""", "x-delay-key"),
            (good + "properties => jsonb_build_object('type', repeat('x', 131072)))", "128 KB"),
            (good + """properties => '{"user_id": "admin"}')""", "user_id"),
            ("first_time('c', NULL)", "must not be null")]:
        with pytest.raises(psycopg2.errors.InvalidParameterValue, match=cause):
            ask(site, expression)
    assert bodies(route.pending()) == [b"kept"]


def test_json_that_makes_no_message_is_failed_and_kept(site):
    route = site.route()
    site.start()
    cases = {"colour": ("{}", '{"colour": "red"}'), "priority": ("{}", '{"priority": 256}'),
             "-128 to 127": ('{"n": {"$int8": 300}}', None),
             "big": ('{"n": 100000000000000000000}', None),
             "x-delay-size": ('{"x-delay-group": "g", "x-delay-seq": 1}', None)}
    for cause, (headers, properties) in cases.items():
        ask(site, "schedule('orders', '', %s, now(), %s, %s)", cause, headers, properties)
    ask(site, "schedule('orders', '', 'good', now())")

    assert bodies(settled(route)) == [b"good"]
    rows = {row.body.decode(): row for row in route.wait_failed(len(cases))}
    assert all(cause in rows[cause].reason for cause in cases), rows
    assert b'{"colour": "red"}' in rows["colour"].properties


def test_headers_ask_for_keys_rechecks_and_groups(site):
    route = site.route(attempts=2)
    site.start()
    for body, headers in [("2", member("g", 2, 2)), ("1", member("g", 1, 2)),
                          ("old", {"x-delay-key": 7}),
                          ("new", {"x-delay-key": "7", "x-delay-recheck": 100})]:
        ask(site, "schedule('orders', '', %s, now() + %s, %s)", body,
            "1h" if body == "old" else "0s", psycopg2.extras.Json(headers))

    assert bodies(route.wait_failed(1)) == [b"new"]
    assert bodies(settled(route)) == [b"1", b"2", b"new", b"new"]


def test_public_has_no_right_to_anything(site):
    site.route()
    site.daemon().ctl("migrate")
    rights = site.sql("""
        SELECT proname AS name, has_function_privilege('public', oid, 'EXECUTE') AS has
        FROM pg_proc WHERE pronamespace = current_schema::regnamespace
        UNION ALL SELECT relname, has_table_privilege('public', oid, 'SELECT,INSERT,UPDATE,DELETE')
        FROM pg_class WHERE relnamespace = current_schema::regnamespace AND relkind IN ('r', 'v')
        UNION ALL SELECT 'schema', has_schema_privilege('public', current_schema, 'USAGE,CREATE')
        """)
    assert {"schedule", "pending", "outbox"} <= {row.name for row in rights}
    assert [row.name for row in rights if row.has] == []


@pytest.fixture
def pooled(site, stack):
    """Connects as an application, with only its grants, through PgBouncer in transaction mode."""
    postgres, port, login = site.postgres, free_port(), f"{site.name}_application"
    route = site.route()
    daemon = site.start()
    postgres.sql(f"CREATE ROLE {login} LOGIN PASSWORD %s", postgres.password)
    stack.callback(postgres.sql, f"DROP OWNED BY {login}; DROP ROLE {login}")
    postgres.sql(daemon.ctl("permissions", "application").stdout.partition("\n")[2])
    config = postgres.directory / f"pgbouncer-{port}.ini"
    config.write_text(f"""[databases]
delayd = host={HOST} port={postgres.port} user={login} password={postgres.password}
[pgbouncer]
listen_addr = {HOST}
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
""")
    log = site.directory / "pgbouncer.log"
    program = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
    pooler = spawn([program, config], log, user=postgres.account, cwd=postgres.directory)
    stack.callback(end, pooler)
    wait_for_server(pooler, log, lambda: is_listening(port))
    return route, lambda: contextlib.closing(psycopg2.connect(postgres.url(login, port=port)))


def test_an_application_works_through_a_transaction_pooler(site, pooled):
    route, connect = pooled
    schema = site.name

    def work(number):
        with connect() as connection:
            def call(function, *parameters):
                with connection, connection.cursor() as cursor:
                    cursor.execute(f"SELECT {schema}.{function}", parameters)
                    return cursor.fetchone()[0]
            for key in (f"{number} {turn}" for turn in range(10)):
                for name in key, f"{key} c", f"{key} d":
                    call("schedule('orders', '', %s, now() + '1h', key => %s)", name, name)
                assert call("cancel('orders', %s)", f"{key} c")
                assert call("done('orders', %s)", f"{key} d")
                assert call("reschedule('orders', %s, now())", key)
                assert [call("first_time('c', %s)", key) for _ in range(2)] == [True, False]
    with ThreadPoolExecutor(5) as threads:
        list(threads.map(work, range(5)))

    assert sorted(bodies(settled(route))) == [
        b"%d %d" % (number, turn) for number in range(5) for turn in range(10)]
    with connect() as connection:
        cursor = connection.cursor()
        cursor.execute("SELECT current_setting('enable_seqscan'), current_setting('search_path')")
        assert cursor.fetchone() == ("on", '"$user", public')
        # A caller's own table of the same name must not stand in for delayd's.
        cursor.execute(f"CREATE TEMP TABLE route (); SELECT {schema}.cancel('orders', 'k')")
        for private in f"TABLE {schema}.outbox", f"SELECT {schema}.take_back(1, 'k', 0)":
            connection.rollback()
            with pytest.raises(psycopg2.errors.InsufficientPrivilege):
                cursor.execute(private)


def test_first_time_tells_its_arguments_apart(site):
    site.route()
    site.daemon().ctl("migrate")
    calls = [("a", "b", None), ("a", "b", ""), ("a", "b", "NULL"), ("a", "b", "f"),
             ("a,b", "f", None), ("ab", "", None), ("b", "a", None), ("a", "x" * 100000, None)]
    for expected in True, False:
        assert [ask(site, "first_time(%s, %s, %s)", *call) for call in calls] == [expected] * 8


def test_first_time_is_true_once_among_concurrent_callers_and_a_crash_undoes_it(site, stack):
    site.route()
    site.daemon().ctl("migrate")
    one, other, *rest = callers = [Caller(site, stack) for _ in range(6)]
    for name, ending, expected in ("a", one.commit, False), ("b", one.rollback, True):
        assert one.ask(f"first_time('c', '{name}')")
        answer = other.ask_and_block(f"first_time('c', '{name}')")
        ending()
        assert answer.result() == expected
        other.commit()

    def consume(caller):
        caller.connection.autocommit = True
        return [n for n in range(300) if caller.ask("first_time('c', %s)", str(n))]
    with ThreadPoolExecutor(4) as threads:
        assert sorted(sum(threads.map(consume, rest), [])) == list(range(300))

    assert callers[0].ask("first_time('c', 'open')")
    site.postgres.kill()
    site.postgres.start()
    assert ask(site, "first_time('c', 'open')") and not ask(site, "first_time('c', '299')")


def test_first_time_expires_with_or_without_the_clean_up(site, stack):
    route = site.route()
    daemon = site.daemon(dedupe_memory="1s")
    daemon.ctl("migrate")
    site.sql("SELECT first_time('c', n::text) FROM generate_series(1, 5000) n")
    began_ms = now_ms()
    assert ask(site, "first_time('c', 'id')")
    wait_until(lambda: ask(site, "first_time('c', 'id')"), "the id to expire")
    assert now_ms() >= began_ms + 1000

    holder = Caller(site, stack)
    assert holder.ask("first_time('c', '1')")
    daemon.start()
    wait_until(lambda: ask(site, "SELECT count(*) FROM seen") == 1, "the clean-up")
    route.publish()
    route.wait(1)
