"""Private servers, the real daemon and an independent AMQP client, for black-box tests."""

from .broker import Broker, start_cluster
from .client import Client, Collector, Delivery
from .daemon import Daemon
from .plugin import REAL, STAND_IN
from .postgres import Postgres
from .processes import ROOT, free_port, holds_for, now_ms, sleep_until, spawn, wait_until
from .site import Route, Site
from .tls import Authority
from .wire import Field, field

__all__ = [
    "Authority", "Broker", "Client", "Collector", "Daemon", "Delivery", "Field", "Postgres",
    "REAL", "ROOT", "Route", "STAND_IN", "Site", "field", "free_port", "holds_for", "now_ms",
    "sleep_until", "spawn", "start_cluster", "wait_until",
]
