"""Steady load on every kind of route while a scenario breaks things, and the reckoning after."""

import contextlib
import random
import signal
import time

from bench.load import Load
from harness import now_ms, sleep_until, wait_until

from .scale import SEED, record, sized

# What one failure may repeat on one route: docs/failures.md.
SENT_NOT_DELETED = 2048
STORED_NOT_ACKED = 8192
ONE_HAND_OFF = 250

# With TIER and a scan_interval of 1s, a third of the plain messages go through the tier.
TIER = "2s"
SPREAD_MS = 4500
RATES = sized({"plain": 200, "keyed": 50, "fed": 100}, {"plain": 2200, "keyed": 400, "fed": 800})
# Less than the fed route has pending, so that some of it overflows to the timers.
CAPACITY = 2 * RATES["fed"]


class Flow:
    """A route whose every message is numbered by the load generator, which also consumes them."""

    def __init__(self, site, name, queue_type):
        self.route = route = site.route(name, declare=False, plugin=name == "fed")
        self.name, self.queue_type = name, queue_type
        self.exchange = route.intake
        self.options = {"rate": RATES[name], "spread_ms": SPREAD_MS, "keys": name == "keyed",
                        "count": 1_000_000}
        self.load = None
        site.client.channel.queue_declare(route.queue, durable=True,
                                          arguments={"x-queue-type": queue_type})
        self.declare_target()

    def declare_target(self):
        route = self.route
        route.declare_target("fanout", delayed=self.name == "fed")
        route.site.client.channel.queue_bind(route.queue, route.target)

    def start(self):
        # It never ends by itself, so that it sees every copy, however late.
        self.load = Load(self.route.site.broker.url(), self.exchange, queue=self.route.queue,
                         linger_ms=600_000, patience_ms=600_000, **self.options)
        return self.load

    @contextlib.contextmanager
    def paused(self):
        self.load.process.send_signal(signal.SIGSTOP)
        yield
        self.load.process.send_signal(signal.SIGCONT)

    def is_consumed(self):
        broker, queue = self.route.site.broker, self.route.queue
        nodes = [node for node in self.route.site.brokers if node.running]
        if self.name == "fed" and any(node.plugin_held(self.route.target) for node in nodes):
            return False
        if self.queue_type == "quorum":
            return broker.held(queue) == 0
        return broker.queue_info(queue, "messages") == "0"


class Trial:
    """Leaving the `with` block ends the load, waits until all is delivered, and checks the counts.

    failures: how many times a process, connection or channel fails; with none, nothing may repeat
    but the `stalled_hand_offs` that a scenario sets.
    victim: the one route that the fault touches, if the others should carry on. They may repeat
    nothing, unless the scenario sets `shared_failures`.
    """

    def __init__(self, site, fault, failures=0, victim=None, routes=tuple(RATES),
                 queue_type="quorum"):
        self.site, self.fault, self.failures, self.victim = site, fault, failures, victim
        self.shared_failures = 0
        self.stalled_hand_offs = 0
        self.sites = [site]
        self.flows = {name: Flow(site, name, queue_type) for name in routes}
        self.chance = random.Random(f"{SEED} {fault}")
        self.reports = {}
        self._loads = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, kind, *exception):
        with self._loads:
            if kind is None:
                self._finish()

    def daemon(self, **settings):
        """Site.daemon() with the settings that the load is made for."""
        plugin = {"capacity": CAPACITY, "grace": "3s" if self.failures else None}
        return self.site.daemon(
            **{"tiers": TIER, "scan_interval": "1s", "plugin": plugin, **settings})

    def start(self, **settings):
        """Starts a daemon and then the load, and returns the daemon once messages are flowing."""
        daemon = self.daemon(**settings).start()
        self.start_load()
        self.wait_flowing(daemon)
        self.sleep(1.5, sized(2, 3))
        return daemon

    def start_load(self):
        for flow in self.flows.values():
            self._loads.enter_context(flow.start())

    def sleep(self, least=0.3, most=1.5):
        time.sleep(self.chance.uniform(least, most))

    def wait_flowing(self, daemon, names=None):
        """Waits until the daemon has taken in and sent on more messages of each route."""
        def counts():
            routes = daemon.status()["routes"]
            found = [routes.get(name, {}) for name in names or self.flows]
            return [count for route in found for count in (
                route.get("received", 0), route.get("delivered", 0) + route.get("fed", 0))]
        before = counts()
        wait_until(lambda: all(now > then for now, then in zip(counts(), before)),
                   lambda: f"messages to flow: {daemon.status()}", interval=0.05)

    def hold(self, daemon):
        """Lets a fault last a while, in which the routes that it does not touch must work."""
        time.sleep(sized(1.5, 4))
        if self.victim:
            self.wait_flowing(daemon, self._others())

    def _others(self):
        return [name for name in self.flows if self.victim not in (None, name)]

    def _holders(self):
        """The places that still hold a message."""
        holders = []
        for site in self.sites:
            queues = [route.intake_queue for route in site.routes.values()]
            queues.append(f"{site.name}.returns")
            if site.daemons[0].config["delayd"].get("tiers") == TIER:
                queues.append(f"{site.name}.tier.{TIER}")
            holders += [queue for queue in queues if site.broker.held(queue)]
            holders += site.sql("SELECT route, place, count(*) FROM pending GROUP BY 1, 2")
        return holders + [name for name, flow in self.flows.items() if not flow.is_consumed()]

    def _drain(self):
        self.sleep(1, sized(1, 2))
        for flow in self.flows.values():
            flow.load.stop_publishing()
        for flow in self.flows.values():
            flow.load.wait_published()
        sleep_until(now_ms() + SPREAD_MS)
        # Several looks, since a message may move from a place not yet seen to one already seen.
        wait_until(lambda: not any(self._holders() for _ in range(3)),
                   lambda: f"everything to be delivered; there is more in {self._holders()}",
                   timeout=90, interval=0.3)
        for name, flow in self.flows.items():
            flow.load.process.terminate()
            self.reports[name] = flow.load.wait()

    def _allowed_repeats(self, name):
        held_by_plugin = CAPACITY if name == "fed" else 0
        failures = self.failures if name not in self._others() else self.shared_failures
        stalled = self.stalled_hand_offs * ONE_HAND_OFF if name == "fed" else 0
        return failures * (SENT_NOT_DELETED + STORED_NOT_ACKED + held_by_plugin) + stalled

    def _finish(self):
        self._drain()
        reports = self.reports

        def total(count):
            return sum(getattr(report, count) for report in reports.values())
        record(fault=self.fault, messages=total("confirmed"), lost=total("lost"),
               early=total("early"), duplicates=total("duplicates"),
               allowed=sum(map(self._allowed_repeats, reports)),
               others_late_ms=max((reports[name].late_ms.p99 for name in self._others()),
                                  default=None))
        for name, report in reports.items():
            about = f"on route {name}, with seed {SEED}: {report}"
            assert report.confirmed, f"nothing was published {about}"
            assert report.lost == 0, f"{report.lost} lost {about}"
            assert report.early == 0, f"{report.early} early {about}"
            assert report.corrupt == report.foreign == 0, f"damaged messages {about}"
            assert report.duplicates <= self._allowed_repeats(name), f"too many repeats {about}"
        for site in self.sites:
            failed = site.sql("SELECT route, reason, count(*) FROM failed GROUP BY 1, 2")
            assert not failed, f"messages were given up: {failed}"
