"""The ceiling, the plugin and delayd behind one interface, all with the same consumer queues."""

import contextlib

from harness import Site, now_ms, wait_until

from .load import Load
from .meter import CpuMeter, peak_resident_mb
from .rig import HOUR_MS

PATIENCE_S = 900


class Ceiling:
    """Plain publish and consume. `routes` maps names to settings, which only delayd reads."""

    load_defaults = {}
    one_instant = {}

    def __init__(self, rig, routes):
        self.rig = rig
        self.broker = rig.broker
        self.routes = routes
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        with self._stack as stack:
            stack.callback(self.rig.postgres.sql, "CHECKPOINT")
            self.site = stack.enter_context(
                Site(self.broker, self.rig.postgres, self.rig.directory))
            self._set_up()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def _set_up(self):
        for name, settings in self.routes.items():
            route = self.site.route(name, declare=False, **settings)
            route.declare_target("fanout", delayed=self._is_delayed(settings))
            arguments = {"x-queue-type": self.rig.options.queue_type}
            if "backoff" in settings:
                arguments["x-dead-letter-exchange"] = route.intake
                route.settings.update(target=None, return_to=route.queue)
            channel = self.site.client.channel
            channel.queue_declare(route.queue, durable=True, arguments=arguments)
            channel.queue_bind(route.queue, route.target)

    def _is_delayed(self, settings):
        return False

    def _entrance(self, route):
        return route.target

    def _processes(self):
        return {"broker": self.broker.process}

    def meter(self):
        return CpuMeter(self._processes())

    def load(self, name=None, consume=True, **options):
        """Starts the load generator on one route, or on all."""
        routes = [self.site.routes[name]] if name else list(self.site.routes.values())
        return self._stack.enter_context(Load(
            self.broker.url(), [self._entrance(route) for route in routes],
            queue=[route.queue for route in routes if consume],
            **{"timeout_ms": HOUR_MS // 2, **self.load_defaults, **options}))

    def wait_stored(self, load):
        """Returns the report of the publishing, with the time when all was stored."""
        report = load.wait_published()
        report.stored_ms = report.last_confirm_ms
        return report

    def count_stragglers(self, name):
        """What has come to a route's queue since its consumer saw the last of its messages."""
        return self.site.client.depth(self.site.routes[name].queue)


class Plugin(Ceiling):
    def _is_delayed(self, settings):
        return True

    def __exit__(self, *exception):
        self.broker.plugin_forget()
        super().__exit__(*exception)

    def count_held(self, name):
        return self.broker.plugin_held(self.site.routes[name].target)


class Delayd(Ceiling):
    """`settings` are those of Site.daemon()."""

    one_instant = {"absolute": 1}

    def __init__(self, rig, routes, **settings):
        super().__init__(rig, routes)
        self._settings = settings
        self._expected = 0
        self._peak_mb = 0

    def _set_up(self):
        super()._set_up()
        self.daemon = self.site.start(**self._settings)

    def __exit__(self, *exception):
        if self.daemon.running:
            self.rig.results.add(f"{self.rig.workload}.peak", self.peak_mb())
        super().__exit__(*exception)

    def _is_delayed(self, settings):
        return bool(settings.get("plugin"))

    def _entrance(self, route):
        return route.target if "backoff" in route.settings else route.intake

    def _processes(self):
        return {"delayd": self.daemon.process, "postgres": self.rig.postgres.process,
                **super()._processes()}

    def peak_mb(self):
        """Over all of its starts."""
        self._peak_mb = max(self._peak_mb, peak_resident_mb(self.daemon.process))
        return self._peak_mb

    def _received(self):
        return sum(route["received"] for route in self.daemon.status()["routes"].values())

    def load(self, name=None, consume=True, **options):
        self._expected = self._received() + options["count"]
        return super().load(name, consume, **options)

    def wait_received(self, count):
        wait_until(lambda: self._received() >= count, f"delayd to read {count} messages",
                   PATIENCE_S, interval=0.02)

    def wait_stored(self, load):
        """For the latest load, on the route `main`. delayd acks only what is on disk."""
        report = load.wait_published()
        self.wait_received(self._expected - report.unconfirmed)
        wait_until(lambda: not self.broker.held(self.site.routes["main"].intake_queue),
                   "the intake to empty", interval=0.02)
        report.stored_ms = now_ms()
        return report

    def count_held(self, name):
        [(count,)] = self.site.sql(
            """SELECT (SELECT count(*) FROM pending WHERE route = %s)
                    + (SELECT coalesce(sum(count), 0) FROM bundle WHERE route = route_id(%s))""",
            name, name)
        return count

    def count_stragglers(self, name):
        wait_until(lambda: not self.site.sql("SELECT FROM pending WHERE route = %s LIMIT 1", name),
                   "delayd to finish", PATIENCE_S, interval=0.5)
        return super().count_stragglers(name)

    def stop(self):
        self.peak_mb()
        self.daemon.stop()

    def table_mb(self):
        return self.site.sql("SELECT pg_total_relation_size('message')")[0][0] / 2**20
