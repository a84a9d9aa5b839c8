"""Fills the real plugin, then measures scripts/export-plugin and delayctl import.

Usage: make trial-export, with DELAYD_PLUGIN_DIR set
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.load import run_load
from harness import REAL, ROOT, Broker, Postgres, Site, plugin
from harness.daemon import build_directory

HOUR_MS = 3_600_000


def resident_mb(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure(label, command, broker, env, output):
    before_mb = most_mb = resident_mb(broker.process)
    started = time.monotonic()
    process = subprocess.Popen(command, env=env, cwd=broker.directory, stdout=output)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        most_mb = max(most_mb, resident_mb(broker.process))
        time.sleep(0.02)
    _, status, usage = ended
    assert status == 0, f"{label} failed"
    print(f"{label}: {time.monotonic() - started:.1f} s, at most {usage.ru_maxrss / 1000:.0f} MB; "
          f"the broker grew by {most_mb - before_mb:.0f} MB from {before_mb:.0f} MB", flush=True)


def main(count):
    if plugin.DEFAULT is not REAL:
        sys.exit("This needs the real plugin: set DELAYD_PLUGIN_DIR.")
    with Broker() as broker, Postgres() as postgres, tempfile.TemporaryDirectory() as scratch, \
            Site(broker, postgres, Path(scratch)) as site:
        route = site.route(declare=False)
        route.declare_target(delayed=True)
        daemon = site.start()
        run_load(broker.url(), route.target, count=count, delay_ms=HOUR_MS,
                 spread_ms=40 * 24 * HOUR_MS)
        assert broker.plugin_held(route.target) == count
        print(f"RabbitMQ {broker.version}, {count} messages", flush=True)

        path = Path(scratch) / "pending.jsonl"
        with path.open("wb") as output:
            measure("export", [ROOT / "scripts/export-plugin"], broker, broker.env, output)
        print(f"file: {path.stat().st_size / 1e6:.0f} MB", flush=True)
        command = [build_directory() / "delayctl", "-c", daemon.config_path, "import", path]
        for label in ("import", "import again"):
            measure(label, command, broker, daemon.env, None)
            [row] = site.sql("SELECT count(*) AS stored FROM pending")
            assert row.stored == count, f"{row.stored} were stored"


if __name__ == "__main__":
    main(int(sys.argv[1]))
