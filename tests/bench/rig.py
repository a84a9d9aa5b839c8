"""The servers that one pass of a workload runs on, and where its figures go."""

import contextlib
import os
import sys
import time
import traceback

from harness import REAL

from .results import faults_in

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS

PLUGIN = REAL if os.environ.get("DELAYD_PLUGIN_DIR") else None

# What a small production server would have. All else is PostgreSQL's default.
POSTGRES_SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    "full_page_writes": "on",
    "shared_buffers": "1GB",
    "max_wal_size": "8GB",
    "autovacuum_vacuum_cost_limit": 1000,
}


class Rig:
    """`options` are the command line's. Figures are named `workload.figure`."""

    def __init__(self, workload, options, results, broker, postgres, authority):
        self.workload = workload
        self.options = options
        self.results = results
        self.broker = broker
        self.postgres = postgres
        self.authority = authority
        self.directory = authority.directory
        self.failed = False

    def scaled(self, count, least=10):
        return max(least, round(count * self.options.scale / least) * least)

    def samples(self, figure):
        return [sample["value"] for sample in self.results.samples(f"{self.workload}.{figure}")]

    def record(self, figure, value, report=None, **details):
        """`report` is the load generator's, for its counts of faults."""
        if report:
            details["faults"] = faults_in(report)
        self.results.add(f"{self.workload}.{figure}", value, **details)
        faults = {name: count for name, count in details.get("faults", {}).items() if count}
        print(f"{time.strftime('%X')}  {self.workload}.{figure} = {value:,.2f} {faults or ''}",
              file=sys.stderr)

    def note(self, text):
        """Says something under the workload's table."""
        notes = self.results.notes.setdefault(self.workload, [])
        if text not in notes:
            notes.append(text)

    def has_plugin(self):
        """The stand-in that the tests use says nothing about speed, so it is never measured."""
        if not PLUGIN:
            self.note("the plugin was skipped, because DELAYD_PLUGIN_DIR is not set")
        return bool(PLUGIN)

    def wants_plugin_peer(self):
        return not self.options.no_peers and self.has_plugin()

    @contextlib.contextmanager
    def step(self, what):
        """One part of a workload. If it fails, the others still run and the run fails."""
        try:
            yield
        except Exception:
            traceback.print_exc()
            self.failed = True
            self.note(f"FAILED: {what}; its rows are missing or come from an earlier run")
