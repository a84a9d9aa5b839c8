"""What the tests of keys, the outbox, batches, groups and retries share."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

from harness import wait_until

HOUR_MS = 3_600_000
BATCH_TYPE = "application/vnd.delayd.batch+json"
# The most deliveries that one crash can repeat on a route.
REPEATABLE = 2048


def keyed(key, action=None, recheck_ms=None):
    headers = {"x-delay-key": key, "x-delay-action": action, "x-delay-recheck": recheck_ms}
    return {name: value for name, value in headers.items() if value is not None}


def member(group, seq, size):
    return {"x-delay-group": group, "x-delay-seq": seq, "x-delay-size": size}


def bodies(items):
    return [item.body for item in items]


def publish_batch(route, records, **options):
    return route.publish(json.dumps(records).encode(), content_type=BATCH_TYPE, **options)


def bodies_in(batch):
    return [record["body"] for record in json.loads(batch.body)]


def direct_route(site, name="orders", **settings):
    """A route whose consumer is bound to the key "bound" only."""
    route = site.route(name, declare=False, **settings)
    route.declare_target("direct")
    route.bind("bound")
    return route


def ask(site, expression, *parameters):
    """The value of one SQL expression."""
    return site.sql(f"SELECT ({expression}) AS value", *parameters)[0].value


def crash(daemon):
    daemon.kill()
    daemon.start()


def settled(route):
    """All deliveries, once delayd holds nothing more for the route and the consumer has them."""
    route.wait_acked()
    wait_until(lambda: not ask(route.site, "EXISTS (SELECT FROM pending WHERE route = %s)",
                               route.name), "nothing to be pending", 120)
    client = route.site.client
    client.publish("", b"the end", route.queue)
    wait_until(lambda: b"the end" in bodies(route.deliveries[-1:]), "the consumer to catch up")
    route.collector.deliveries.pop()
    deliveries = route.deliveries
    assert all(each.received_ms >= each.due_ms for each in deliveries
               if "delayd-due" in each.headers)
    return deliveries


class Caller:
    """An application's connection. Its transaction stays open until commit() or rollback()."""

    def __init__(self, site, stack, isolation=None):
        self.site = site
        self._thread = stack.enter_context(ThreadPoolExecutor(1))
        self.connection = stack.enter_context(
            contextlib.closing(site.postgres.connect(schema=site.name)))
        self.connection.isolation_level = isolation
        self.commit, self.rollback = self.connection.commit, self.connection.rollback

    def ask(self, expression, *parameters):
        cursor = self.connection.cursor()
        cursor.execute(f"SELECT ({expression})", parameters or None)
        return cursor.fetchone()[0]

    def ask_and_block(self, expression):
        """Returns the future answer, once the call is waiting for another transaction."""
        pid = self.connection.get_backend_pid()
        answer = self._thread.submit(self.ask, expression)
        wait_until(lambda: ask(self.site, "pg_blocking_pids(%s)", pid), "the call to wait", 10)
        return answer
