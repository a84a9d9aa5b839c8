"""One installation of delayd under a name of its own, with its producers and consumers."""

import contextlib
import secrets
import time

from .client import Client, Collector
from .daemon import Daemon
from .processes import wait_until


class Route:
    """A [route] section, with a target and a collected queue that is bound to it."""

    def __init__(self, site, name, settings):
        self.site = site
        self.name = name
        self.intake = settings.get("intake", f"{site.name}.{name}")
        self.intake_queue = f"{site.name}.intake.{name}"
        self.settings = {"target": f"{site.name}.target.{name}", **settings}
        self.target = self.settings["target"]
        self.queue = f"{site.name}.consumer.{name}"
        self.collector = None

    def declare_target(self, kind=None, delayed=False, arguments=None):
        # On RabbitMQ 4.2, a delayed exchange of the topic kind routes nothing.
        kind = kind or ("fanout" if delayed else "topic")
        if delayed:
            kind, arguments = "x-delayed-message", {"x-delayed-type": kind, **(arguments or {})}
        self.site.client.channel.exchange_declare(self.target, kind, durable=True,
                                                  arguments=arguments)

    def bind(self, binding_key="#", queue_type=None):
        channel = self.site.client.channel
        channel.queue_declare(self.queue, durable=True,
                              arguments={"x-queue-type": queue_type} if queue_type else None)
        channel.queue_bind(self.queue, self.target, binding_key)
        self.collector = self.collector or self.site.collect(self.queue)

    def publish(self, body=b"", **options):
        """Client.publish() to the intake."""
        return self.site.client.publish(self.intake, body, **options)

    def publish_many(self, messages):
        self.site.client.publish_many(self.intake, messages)

    @property
    def deliveries(self):
        return list(self.collector.deliveries)

    def wait(self, count, timeout=60):
        __tracebackhide__ = True
        return self.collector.wait(count, timeout)

    def expect(self, count, quiet=1, timeout=60):
        """Returns exactly `count` deliveries, none early, after `quiet` seconds with no more."""
        __tracebackhide__ = True
        self.wait(count, timeout)
        time.sleep(quiet)
        deliveries = self.deliveries
        assert len(deliveries) == count, f"{len(deliveries)} deliveries, not {count}"
        early = [delivery for delivery in deliveries if delivery.received_ms < delivery.due_ms]
        assert not early, f"{len(early)} came early, such as {early[0]}"
        return deliveries

    def wait_acked(self):
        """Waits until delayd has acknowledged everything in the intake queue."""
        self.site.wait_empty(self.intake_queue)

    def pending(self, place=None):
        rows = self.site.sql("SELECT * FROM pending WHERE route = %s ORDER BY due_at, id",
                             self.name)
        return [row for row in rows if place in (None, row.place)]

    def failed(self):
        return self.site.sql("SELECT * FROM failed WHERE route = %s ORDER BY id", self.name)

    def wait_pending(self, count, place=None, timeout=60):
        __tracebackhide__ = True
        return _wait_for_rows(lambda: self.pending(place), count, place or "pending", timeout)

    def wait_failed(self, count, timeout=60):
        __tracebackhide__ = True
        return _wait_for_rows(self.failed, count, "failed", timeout)


def _wait_for_rows(query, count, what, timeout):
    __tracebackhide__ = True
    rows = []

    def check():
        rows[:] = query()
        return len(rows) == count
    wait_until(check, lambda: f"{count} {what} rows; there are {len(rows)}", timeout, 0.2)
    return rows


class Site:
    """Closing it stops its daemons, and removes its schema and all that starts with its name.

    `brokers` is one Broker or a cluster's list.
    """

    def __init__(self, brokers, postgres, directory, name=None):
        self.brokers = brokers if isinstance(brokers, list) else [brokers]
        self.broker = self.brokers[0]
        self.postgres = postgres
        self.directory = directory
        self.name = name or f"t{secrets.token_hex(4)}"
        self.client = Client(self.broker.url())
        self.routes = {}
        self.daemons = []
        self._clients = [self.client]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def route(self, name="orders", declare=True, **settings):
        """Adds a route for daemons made later. declare=False leaves the broker untouched."""
        route = self.routes[name] = Route(self, name, settings)
        if declare:
            route.declare_target(delayed=settings.get("plugin") in (True, "yes"))
            route.bind()
        return route

    def daemon(self, amqp=None, postgres=None, plugin=None, env=None, wrapper=(), **settings):
        """A daemon that is not started yet. Other keywords are settings of [delayd]."""
        config = {
            "delayd": {"name": self.name, **settings},
            "amqp": {"url": ", ".join(broker.url() for broker in self.brokers), **(amqp or {})},
            "postgres": {"url": self.postgres.url(), **(postgres or {})},
            "plugin": dict(plugin or {}),
            **{f"route {name}": dict(route.settings) for name, route in self.routes.items()},
        }
        self.daemons.append(Daemon(self.directory, config, env, wrapper))
        return self.daemons[-1]

    def start(self, wait=True, **settings):
        """Makes a daemon, starts it and waits until it is ready."""
        return self.daemon(**settings).start(wait)

    def connect(self, url=None):
        """Another Client: for another thread, login or node."""
        self._clients.append(Client(url or self.broker.url()))
        return self._clients[-1]

    def collect(self, queue):
        self._clients.append(Collector([broker.url() for broker in self.brokers], queue))
        return self._clients[-1]

    def wait_empty(self, queue):
        wait_until(lambda: self.broker.held(queue) == 0, f"{queue} to be empty")

    def sql(self, statement, *parameters, **options):
        """Postgres.sql() with this site's schema as the search path."""
        return self.postgres.sql(statement, *parameters, schema=self.name, **options)

    def close(self):
        with contextlib.ExitStack() as steps:
            steps.callback(self._remove)
            for part in self._clients + self.daemons:
                steps.callback(part.close)
            for server in self.brokers + [self.postgres]:
                if server.running:
                    steps.callback(server.restore if len(self.brokers) == 1 else server.thaw)

    def _remove(self):
        if self.postgres.running:
            self.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                     " WHERE state LIKE 'idle in transaction%'")
            self.sql(f'BEGIN READ WRITE; DROP SCHEMA IF EXISTS "{self.name}" CASCADE; COMMIT')
        if all(broker.running for broker in self.brokers):
            self.broker.delete_all(self.name)
