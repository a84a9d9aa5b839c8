"""Shows delayd at work on private servers. scripts/demo runs this."""

import argparse
import collections
import contextlib
import signal
import sys
import tempfile
from pathlib import Path

from harness import Broker, Postgres, Site, now_ms, sleep_until, wait_until
from harness.daemon import build_directory

# Scaled down from hours and hundreds of thousands, so that every path shows within seconds.
TIER = "5s"
CAPACITY = 1000
HOT_SPOT = 5000
SINGLES = [("orders", 12000), ("orders", 4000), ("orders", 1500), ("orders", 250),
           ("reminders", 9000), ("reminders", 3000)]
LAST_LEG = {"store": "local timer", "plugin": "plugin"}


class Single:
    """One message, followed through the tier queue and the `pending` view."""

    def __init__(self, route, delay_ms):
        self.route = route
        self.delay_ms = delay_ms
        self.body = f"{route.name} after {delay_ms} ms".encode()
        self.place = "store"
        tier = f"{route.site.name}.tier.{TIER}"
        depth = route.site.client.depth(tier)
        self.due_ms = route.publish(self.body, delay_ms=delay_ms) + delay_ms
        wait_until(lambda: self.look() or route.site.client.depth(tier) > depth,
                   f"delayd to take {self.body}", interval=0.02)
        self.was_tiered = not self.look()

    @property
    def arrivals(self):
        return [each.received_ms for each in self.route.deliveries if each.body == self.body]

    def look(self):
        """Notes where the message is. False while it is in a tier."""
        rows = [row for row in self.route.pending() if row.body == self.body]
        if rows:
            self.place = rows[0].place
        return bool(rows or self.arrivals)

    @property
    def way(self):
        return " > ".join([f"{TIER} tier"] * self.was_tiered + ["PostgreSQL", LAST_LEG[self.place]])


def show_singles(site):
    """Returns how late each message came, in milliseconds."""
    print(f"\nSending {len(SINGLES)} messages with an x-delay header.\n")
    waiting = [Single(site.routes[name], delay_ms) for name, delay_ms in SINGLES]
    print(f"  {'route':<10}{'x-delay':>9}{'late by':>10}   way")
    lateness_ms = []
    while waiting:
        arrived = wait_until(lambda: [each for each in waiting if each.look() and each.arrivals],
                             lambda: ", ".join(each.body.decode() for each in waiting),
                             interval=0.3)
        for each in arrived:
            waiting.remove(each)
            lateness_ms.append(each.arrivals[0] - each.due_ms)
            print(f"  {each.route.name:<10}{each.delay_ms:>6} ms{lateness_ms[-1]:>7} ms"
                  f"   {each.way}")
    return lateness_ms


def show_hot_spot(route):
    """Returns how late each message came, in milliseconds."""
    print(f"\nSending {HOT_SPOT} messages due at one instant. The plugin may hold {CAPACITY}.\n")
    due_ms = now_ms() + 7000
    bodies = {b"%d" % number for number in range(HOT_SPOT)}
    route.publish_many({"body": body, "due_ms": due_ms} for body in bodies)
    sleep_until(due_ms - 1000)
    for place, count in collections.Counter(row.place for row in route.pending()).items():
        print(f"  {count:>5} by PostgreSQL > {LAST_LEG[place]}")

    deliveries = route.wait(HOT_SPOT)
    missing = bodies - {each.body for each in deliveries}
    assert not missing, f"{len(missing)} messages are missing"
    lateness_ms = sorted(each.received_ms - due_ms for each in deliveries)
    print(f"  The first came after {lateness_ms[0]} ms, half within "
          f"{lateness_ms[HOT_SPOT // 2]} ms, and all within {lateness_ms[-1]} ms.")
    return lateness_ms


def stay(site, daemon):
    route = site.routes["orders"]
    print(f"""
Still running; Ctrl-C stops everything. Publish from another terminal:

/usr/bin/python3 -c '
import pika
channel = pika.BlockingConnection(pika.URLParameters("{site.broker.url()}")).channel()
channel.confirm_delivery()
channel.basic_publish("{route.intake}", "hello", "world",
                      pika.BasicProperties(delivery_mode=2, headers={{"x-delay": 3000}}))'

Look around:

{build_directory()}/delayctl -c {daemon.config_path} status
curl http://127.0.0.1:{daemon.port}/metrics
psql {site.postgres.url()} -c 'TABLE {site.name}.pending'

Deliveries on the orders route appear here.""")
    shown = len(route.deliveries)
    while True:
        fresh = daemon.wait(lambda: route.deliveries[shown:], "a delivery", timeout=float("inf"))
        shown += len(fresh)
        for each in fresh:
            print(f"  {each.routing_key} {each.body!r}, {each.received_ms - each.due_ms} ms late")


def run(stack, arguments):
    print("Starting a private RabbitMQ and PostgreSQL.")
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="delayd-demo-")))
    broker, postgres = stack.enter_context(Broker()), stack.enter_context(Postgres())
    print(f"RabbitMQ {broker.version} is up, with {broker.plugin.description}.")
    site = stack.enter_context(Site(broker, postgres, directory, name="demo"))
    site.route("orders")
    site.route("reminders", plugin=True)
    sale = site.route("sale", plugin=True, use_tiers=False)
    daemon = site.start(tiers=TIER, scan_interval="1s", plugin={"capacity": CAPACITY})

    lateness_ms = show_singles(site) + show_hot_spot(sale)
    assert min(lateness_ms) >= 0, f"a message came {-min(lateness_ms)} ms early"
    print(f"\nAll {len(lateness_ms)} messages arrived, and none was early.")
    if arguments.stay:
        with contextlib.suppress(KeyboardInterrupt):
            stay(site, daemon)


def main():
    parser = argparse.ArgumentParser(prog="scripts/demo", description="Shows delayd at work.")
    parser.add_argument("--stay", action="store_true",
                        help="keep running afterwards, and print how to publish")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with contextlib.ExitStack() as stack:
            run(stack, arguments)
    except (AssertionError, RuntimeError) as failure:
        sys.exit(f"The demo failed: {failure}")
    except KeyboardInterrupt:
        sys.exit("The demo was interrupted.")


if __name__ == "__main__":
    main()
