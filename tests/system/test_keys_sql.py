"""Keys by SQL: its answers, its order with headers, and callers' open transactions."""

import psycopg2.errors
import pytest

from feature_support import HOUR_MS, Caller, ask, bodies, crash, keyed, settled
from harness import now_ms, sleep_until, wait_until


def schedule(key, body="scheduled", due="now()", action="replace"):
    return f"schedule('orders', '', '{body}', {due}, key => '{key}', action => '{action}')"


LATER = "now() + '1h'"


def stored(route, key, **timing):
    route.publish(b"stored", headers=keyed(key), **(timing or {"delay_ms": HOUR_MS}))
    route.wait_acked()


def wait_drained(site):
    wait_until(lambda: not ask(site, "EXISTS (TABLE outbox)"), "the outbox to be empty")


@pytest.mark.parametrize("drained", [False, True], ids=["in the outbox", "stored"])
def test_the_answers(site, drained):
    route = site.route()
    daemon = site.start()
    if not drained:
        daemon.kill()
    for expression, expected in [
            ("cancel('orders', 'none')", False), ("reschedule('orders', 'none', now())", False),
            (schedule("a", due=LATER), ""), ("cancel('orders', 'a')", True),
            ("cancel('orders', 'a')", False), (schedule("a", "a", action="if-new"), ""),
            (schedule("b", "b", LATER), ""), (schedule("b", action="if-new"), ""),
            ("reschedule('orders', 'b', now() + '2h')", True),
            ("reschedule('orders', 'b', now())", True),
            (schedule("c", due=LATER), ""), ("done('orders', 'c')", True),
            (schedule("c", action="if-new"), ""), ("reschedule('orders', 'c', now())", False),
            ("done('orders', 'd')", False), (schedule("d", "d"), ""),
            (schedule("e", due=LATER), ""), (schedule("e", "e"), ""),
            (schedule("f", due=LATER), ""), (schedule("f", action="cancel"), "")]:
        assert ask(site, expression) == expected, expression
        if drained:
            wait_drained(site)
    if not drained:
        daemon.start()

    assert bodies(settled(route)) == [b"a", b"b", b"d", b"e"]
    assert not ask(site, "cancel('orders', 'a')")
    ask(site, schedule("d", action="if-new"))
    assert route.pending() == []


def test_reschedule_keeps_the_message_and_its_id_over_a_crash(site):
    route = site.route()
    daemon = site.start()
    route.publish(b"\xff", routing_key="a.b", delay_ms=HOUR_MS, message_id="m",
                  headers={**keyed("k"), "shop": "north"})
    [row] = route.wait_pending(1)
    due_ms = now_ms() + 1500
    assert ask(site, "reschedule('orders', 'k', to_timestamp(%s / 1000.0))", due_ms)
    crash(daemon)

    [delivery] = settled(route)
    assert (delivery.body, delivery.routing_key, delivery.due_ms) == (b"\xff", "a.b", due_ms)
    assert (delivery.headers["delayd-id"], delivery.headers["shop"]) == (row.id, "north")
    assert delivery.properties.message_id == "m"


def test_what_sql_committed_while_delayd_was_down_counts_as_before_the_headers(site):
    route = site.route()
    daemon = site.start()
    due_ms = now_ms() + 2000
    stored(route, "overdue", due_ms=due_ms)
    daemon.kill()
    assert ask(site, "cancel('orders', 'overdue')")
    for action in "cancel", "done", "replace", "if-new":
        route.publish(f"header {action}".encode(), headers=keyed(action, action))
        ask(site, schedule(action, f"sql {action}"))
    route.publish(b"unread", headers=keyed("paid", "if-new"))
    assert not ask(site, "done('orders', 'paid')")
    sleep_until(due_ms)
    daemon.start()

    assert sorted(bodies(settled(route))) == [b"header replace", b"sql if-new"]


def test_calls_count_in_their_own_order_and_not_in_that_of_their_transactions(site, stack):
    route = site.route()
    daemon = site.start()
    daemon.stop()
    older = Caller(site, stack)
    older.ask("pg_current_xact_id()")
    for key in "replace", "if-new", "done":
        ask(site, schedule(key, f"first {key}"))
        older.ask(schedule(key, f"second {key}", action=key))
    ask(site, "done('orders', 'again')")
    older.ask(schedule("again", "again"))
    older.commit()
    daemon.start()

    assert sorted(bodies(settled(route))) == [b"again", b"first if-new", b"second replace"]


@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_a_held_row_waits_for_its_transaction_and_blocks_nothing(site, stack, ending):
    route = site.route()
    daemon = site.start()
    daemon.ctl("pause", route.name)
    daemon.wait_log("is paused")
    caller = Caller(site, stack)
    for key in "held", "replaced", "cancelled":
        stored(route, key, delay_ms=0)
        assert caller.ask("cancel('orders', %s)", key)
    daemon.kill()
    ask(site, schedule("waiting", "waiting"))
    assert caller.ask("cancel('orders', 'waiting')")
    route.publish(b"new", headers=keyed("replaced"))
    route.publish(headers=keyed("cancelled", "cancel"))
    route.publish(b"free", headers=keyed("free"))
    ask(site, "schedule('orders', '', 'plain', now())")
    daemon.ctl("resume", route.name)
    daemon.start()
    assert sorted(bodies(route.expect(3, quiet=0.5))) == [b"free", b"new", b"plain"]
    getattr(caller, ending)()

    rest = sorted(bodies(settled(route)[3:]))
    assert rest == ([] if ending == "commit" else [b"stored", b"waiting"])


def test_more_held_rows_than_the_sprint_holds_block_nothing(site, stack):
    route = site.route()
    daemon = site.start(sprint_memory="1MB")
    daemon.ctl("pause", route.name)
    daemon.wait_log("is paused")
    site.sql("SELECT schedule('orders', '', repeat('x', 500), now(), key => n::text)"
             " FROM generate_series(1, 3000) n")
    wait_drained(site)
    caller = Caller(site, stack)
    assert caller.ask("SELECT bool_and(cancel('orders', n::text)) FROM generate_series(1, 3000) n")
    daemon.ctl("resume", route.name)
    route.publish(b"free")

    assert bodies(route.expect(1, timeout=20)) == [b"free"]
    caller.rollback()
    assert len(settled(route)) == 3001


def test_a_held_row_that_is_to_be_failed_blocks_nothing(site, stack):
    route = site.route()
    daemon = site.start()
    daemon.stop()
    ask(site, """schedule('orders', '', 'bad', now(), properties => '{"priority": 999}',
                          key => 'k')""")
    caller = Caller(site, stack)
    assert caller.ask("cancel('orders', 'k')")
    ask(site, "schedule('orders', '', 'free', now())")
    daemon.start(wait=False)

    assert bodies(route.expect(1, timeout=20)) == [b"free"]
    caller.commit()
    assert len(settled(route)) == 1 and route.failed() == []


@pytest.mark.parametrize("first", ["reschedule('orders', 'k', now() + '2h')",
                                   schedule("k", due=LATER)], ids=["reschedule", "replace"])
def test_a_call_that_waited_for_another_finds_what_that_one_left(site, stack, first):
    route = site.route()
    daemon = site.start()
    one, other = Caller(site, stack), Caller(site, stack)
    for action in "cancel", "done":
        stored(route, "k")
        daemon.stop()
        other.ask("pg_current_xact_id()")
        one.ask(first)
        answer = other.ask_and_block(f"{action}('orders', 'k')")
        one.commit()
        assert answer.result()
        other.commit()
        assert route.pending() == []
        daemon.start()


@pytest.mark.parametrize("action, left", [
    ("done", []), ("replace", [b"scheduled"]), ("if-new", [b"stored"])])
def test_reschedule_does_not_hide_a_message_from_an_open_transaction(site, stack, action, left):
    route = site.route()
    daemon = site.start()
    caller = Caller(site, stack)
    caller.ask(schedule("k", due=LATER, action=action))
    stored(route, "k")
    daemon.stop()
    assert ask(site, f"reschedule('orders', 'k', {LATER})")
    caller.commit()
    daemon.start()

    wait_drained(site)
    assert bodies(route.pending()) == left


def test_a_header_cancels_a_message_that_is_being_rescheduled(site, stack):
    route = site.route()
    site.start()
    caller = Caller(site, stack)
    for ending in caller.commit, caller.rollback:
        stored(route, "k")
        assert caller.ask("reschedule('orders', 'k', now())")
        route.publish(headers=keyed("k", "cancel"))
        route.wait_acked()
        ending()
        assert not ask(site, "reschedule('orders', 'k', now())")
    assert settled(route) == []


def test_header_cancels_win_against_a_stream_of_reschedules(site, stack):
    route = site.route()
    site.start()
    site.sql(f"SELECT schedule('orders', '', '', {LATER}, key => n::text)"
             " FROM generate_series(1, 300) n")
    caller = Caller(site, stack)
    caller.connection.autocommit = True
    caller.ask("set_config('synchronous_commit', 'off', false)")
    for key in range(1, 301):
        route.publish(headers=keyed(key, "cancel"))
        wait_until(lambda: not caller.ask(f"reschedule('orders', '{key}', {LATER})"),
                   f"the cancel of {key}", 20, interval=0)
    assert settled(route) == []


@pytest.mark.parametrize("isolation", ["REPEATABLE READ", "SERIALIZABLE"])
def test_a_stale_snapshot_is_an_error_and_never_a_wrong_true(site, stack, isolation):
    route = site.route()
    site.start()
    stored(route, "k")
    caller = Caller(site, stack, isolation)
    assert caller.ask("SELECT count(*) FROM pending") == 1
    ask(site, "reschedule('orders', 'k', now())")
    settled(route)

    with pytest.raises(psycopg2.errors.SerializationFailure):
        caller.ask("cancel('orders', 'k')")


# Each cancel comes a little later after its due time if the last was in time, and sooner if not, so
# the calls stay on the moment of the claim however slow the machine is.
RACE = """
DO $$
DECLARE
    offset_ms float := 0;
    won boolean;
BEGIN
    SET synchronous_commit = off;
    FOR n IN 0..9999 LOOP
        PERFORM pg_sleep((%s + n + offset_ms) / 1000 - extract(epoch FROM clock_timestamp()));
        won := cancel('orders', n::text);
        INSERT INTO answer VALUES (n, won);
        COMMIT;
        offset_ms := offset_ms + CASE WHEN won THEN 0.5 ELSE -0.5 END;
    END LOOP;
END $$"""


def test_ten_thousand_cancels_raced_against_the_due_time(site):
    route = site.route()
    site.start()
    site.sql("CREATE TABLE answer (n integer, won boolean)")
    start_ms = now_ms() + 4000
    route.publish_many({"body": b"%d" % n, "due_ms": start_ms + n, "headers": keyed(n)}
                       for n in range(0, 10000, 2))
    site.sql("SELECT schedule('orders', '', n::text, to_timestamp((%s + n) / 1000.0),"
             " key => n::text) FROM generate_series(1, 9999, 2) n", start_ms)
    site.sql(RACE, start_ms)

    answers = site.sql("TABLE answer")
    too_late = [row.n for row in answers if not row.won]
    assert sorted(map(int, bodies(settled(route)))) == sorted(too_late)
    assert len(answers) == 10000 and 500 < len(too_late) < 9500


def test_answers_given_while_delayd_is_dead_hold_when_it_returns(site):
    route = site.route()
    daemon = site.start()
    site.sql("SELECT schedule('orders', '', n::text, now(), key => n::text)"
             " FROM generate_series(1, 8000) n")
    wait_until(lambda: route.deliveries, "the first delivery", interval=0.001)
    daemon.kill()
    answers = site.sql("SELECT n, cancel('orders', n::text) AS won FROM generate_series(1, 8000) n")
    daemon.start()

    assert set(map(int, bodies(settled(route)))) == {row.n for row in answers if not row.won}
    assert any(row.won for row in answers)
