"""What the tests of delayctl share."""

import json

from harness import wait_until

HOUR_MS = 3_600_000


def answer(daemon, *arguments, **options):
    """The one object that a command prints with --json."""
    return json.loads(daemon.ctl("--json", *arguments, **options).stdout)


def records(daemon, *arguments):
    """The records that a listing prints with --json."""
    return [json.loads(line) for line in daemon.ctl("--json", *arguments).stdout.splitlines()]


def bodies(daemon, *arguments):
    return [record["body"] for record in records(daemon, *arguments)]


def route_status(daemon, route):
    return answer(daemon, "status")["routes"][route.name]


def wait_held(daemon, route, **counts):
    """Waits until status gives these counts, and 0 for every other place."""
    __tracebackhide__ = True
    places = ("intake", "outbox", "tiers", "store", "plugin", "failed")
    expected = {**dict.fromkeys(places, 0), **counts}
    wait_until(lambda: route_status(daemon, route)["held"] == expected,
               lambda: f"{expected}; status has {route_status(daemon, route)['held']}")


def wait_waiting(daemon, route, reason):
    __tracebackhide__ = True
    wait_until(lambda: route_status(daemon, route)["waiting"] == reason,
               lambda: f"the wait {reason}; status has {route_status(daemon, route)}")


def migrated(site, **settings):
    """A daemon that is not running, with its schema in place."""
    daemon = site.daemon(**settings)
    daemon.ctl("migrate")
    return daemon


def lines(*items):
    return "".join(json.dumps(item) + "\n" for item in items)
