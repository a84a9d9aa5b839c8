"""No statement's cost may grow with the backlog, whenever its plan was made.

Cost is counted in pages touched, which does not depend on the machine. A walk along even the
narrowest index of the backlog touches more than the limit.
"""

from feature_support import HOUR_MS, Caller, ask, direct_route, keyed, member
from harness import now_ms, wait_until

BACKLOG = 60000
PAGES_A_CALL = 120
PAGES_A_ROW = 10

# Rows with one due time or expiry. The outbox's belong to no running route, so they stay there.
FILL = """
WITH r AS (SELECT id FROM route WHERE name = 'orders'),
n AS (SELECT n, convert_to(md5(n::text), 'UTF8') AS name FROM generate_series(1, %s) n),
t AS (SELECT %s::bigint AS ms),
a AS (INSERT INTO message (route, fire_ms, id, due_ms, received_ms, key, routing_key, properties,
                           body)
      SELECT id, ms, n, ms, 0, name, 'bound', '\\x0000', '' FROM r, n, t),
b AS (INSERT INTO outbox (route, due_ms, received_ms, action, key, routing_key, body)
      SELECT 99, ms, 0, 'replace', name, '', '' FROM n, t),
c AS (INSERT INTO finished_key SELECT ms, id, true, name FROM r, n, t),
d AS (INSERT INTO seen SELECT ms, name FROM n, t),
e AS (INSERT INTO message_group
      SELECT ms, id, 2, name, CASE WHEN n %% 2 = 0 THEN '{}'::bytea[] END FROM r, n, t)
INSERT INTO member SELECT id, 1, n, ms, ms, 0, name, '', '\\x0000', '' FROM r, n, t"""

# Counting what is held, for the metrics, is the one job that has to read everything.
COSTS = """
SELECT query, calls, rows, shared_blks_hit + shared_blks_read AS pages
FROM public.pg_stat_statements
WHERE query !~ 'pg_stat_statements|AS tiered|FROM failure WHERE route ='"""


def exercise(route, daemon, caller, round_name):
    """Runs every statement about keys, groups and the outbox, more often than a plan is redone."""
    before = len(route.deliveries), daemon.count(route, "failed")
    for turn in range(6):
        a, b, c, d, e = (f"{round_name} {turn} {letter}" for letter in "abcde")
        later = {"routing_key": "bound", "delay_ms": HOUR_MS}
        route.publish_many([
            {**later, "headers": keyed(a)}, {**later, "headers": keyed(a, "if-new")},
            {**later, "headers": keyed(a, recheck_ms=HOUR_MS)}, {"headers": keyed(b, "done")},
            {**later, "headers": keyed(c)}, {"routing_key": "unbound", "headers": keyed(d)},
            {"routing_key": "bound", "headers": member(a, 1, 1)}, {"headers": member(b, 1, 2)}])
        # Once c is stored, so is the last replacement of a.
        wait_until(lambda: caller.ask("cancel('orders', %s)", c), "the message")
        assert caller.ask("reschedule('orders', %s, now())", a)
        caller.ask("schedule('orders', 'bound', '', now())")
        for action in "if-new", "replace", "done":
            caller.ask("schedule('orders', '', '', now() + '1h', key => %s, action => %s)",
                       e, action)
        caller.ask("schedule('orders', 'bound', '', now(), key => %s, action => 'if-new')", c)
        caller.ask("first_time('c', %s)", a)
        caller.ask("SELECT count(*) FROM pending"
                   " WHERE route = 'orders' AND key = convert_to(%s, 'UTF8')", a)
        route.wait(before[0] + 4 * (turn + 1))
        caller.ask("done('orders', %s)", a)
    daemon.wait_count(route, "failed", before[1] + 12)


def assert_cheap(site, *expected):
    costs = site.sql(COSTS)
    for name in expected:
        assert any(name in cost.query for cost in costs), f"{name} did not run"
    dear = [f"{cost.pages} pages, {cost.calls} calls: {cost.query}" for cost in costs
            if cost.pages > PAGES_A_CALL * cost.calls + PAGES_A_ROW * cost.rows]
    assert not dear, "\n".join(dear)


def watched_site(broker, new_postgres, new_site):
    postgres = new_postgres(config={
        "shared_preload_libraries": "pg_stat_statements", "pg_stat_statements.track": "all",
        "autovacuum": "off", "fsync": "off"})
    postgres.sql("CREATE EXTENSION pg_stat_statements")
    return new_site(broker, postgres)


def reset(site):
    site.sql("SELECT public.pg_stat_statements_reset()")


def test_plans_made_on_empty_or_full_tables_stay_cheap(broker, new_postgres, new_site, stack):
    site = watched_site(broker, new_postgres, new_site)
    route = direct_route(site, attempts=1, group_timeout="100ms")
    daemon = site.start()
    site.sql("VACUUM ANALYZE")
    caller = Caller(site, stack)
    caller.connection.autocommit = True
    exercise(route, daemon, caller, "empty")
    site.sql(FILL, BACKLOG, now_ms() + HOUR_MS)

    for round_name in "stale", "analysed":
        if round_name == "analysed":
            site.sql("SET default_statistics_target = 10; ANALYZE")
        reset(site)
        exercise(route, daemon, caller, round_name)
        assert_cheap(site, "apply_keyed", "claim(", "finish_keyed", "gather_members",
                     "expire_groups", "postpone_or_fail", "forget_expired", "outbox_news")


def test_a_hot_spot_costs_the_same_for_each_row(broker, new_postgres, new_site):
    site = watched_site(broker, new_postgres, new_site)
    route = direct_route(site, rate=100)
    daemon = site.daemon(sprint_memory="1MB")
    daemon.ctl("migrate")
    site.sql("VACUUM ANALYZE")
    site.sql(FILL, BACKLOG, now_ms() + HOUR_MS)
    site.sql("UPDATE message SET fire_ms = %s", now_ms())
    daemon.start()
    route.wait(50)
    reset(site)
    route.wait(len(route.deliveries) + 100)
    assert_cheap(site, "claim(", "finish_keyed")


def test_cleaning_up_a_hot_spot_reads_little_more_than_it_deletes(broker, new_postgres, new_site):
    site = watched_site(broker, new_postgres, new_site)
    route = site.route()
    daemon = site.daemon()
    daemon.ctl("migrate")
    daemon.ctl("pause", route.name)
    site.sql("VACUUM ANALYZE")
    site.sql(FILL, BACKLOG, now_ms())
    daemon.start()
    daemon.wait_count(route, "failed", 1000)
    daemon.stop()
    # A session reports its counts as it ends.
    wait_until(lambda: not ask(site, "EXISTS (SELECT FROM pg_stat_activity WHERE usename = %s)",
                               site.postgres.user), "the daemon's sessions to end")

    tables = site.sql("""
        SELECT relname, n_tup_del AS deleted, seq_tup_read + (
            SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid) AS read
        FROM pg_stat_user_tables t WHERE relname IN ('finished_key', 'seen', 'message_group')""")
    assert len(tables) == 3
    assert all(1000 <= each.deleted and each.read <= 4 * each.deleted for each in tables), tables
