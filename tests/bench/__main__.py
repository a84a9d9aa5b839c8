"""Measures delayd, the delayed-message plugin and the broker's own ceiling, side by side.

The broker is the one that DELAYD_RABBITMQ_HOME names, or else Debian's. The plugin is measured
only if DELAYD_PLUGIN_DIR names it. Results add up over runs, in a directory for each broker, scale
and queue type. The exit status is 1 if a step failed, or if delayd lost, repeated, damaged or
hurried a message; a target that is missed is only reported.
"""

import argparse
import logging
import os
import re
import signal
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

from harness import Authority, Broker, Postgres
from harness.daemon import build_directory
from harness.installation import find_installation

from . import endurance, hot_spot, ladder, million, plot, rows, ten_million, width
from .meter import megabytes
from .results import Results
from .rig import PLUGIN, POSTGRES_SETTINGS, Rig

Workload = namedtuple("Workload", "run rows is_repeated", defaults=[True])

WORKLOADS = {
    "hot-spot": Workload(hot_spot.run_hot_spot, hot_spot.HOT_SPOT_ROWS),
    "million": Workload(million.run_million, million.MILLION_ROWS),
    "mission": Workload(hot_spot.run_mission, hot_spot.MISSION_ROWS),
    "ladder": Workload(ladder.run_ladder, ladder.LADDER_ROWS),
    "width": Workload(width.run_width, width.WIDTH_ROWS),
    # This one repeats its measurements on a single fill.
    "ten-million": Workload(ten_million.run_ten_million, ten_million.TEN_MILLION_ROWS, False),
    "endurance": Workload(endurance.run_endurance, endurance.ENDURANCE_ROWS, False),
}
USUAL = ["hot-spot", "million"]


def parse_options():
    parser = argparse.ArgumentParser(prog="make bench BENCH='...'", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", default=USUAL, metavar="WORKLOAD",
        help=f"{', '.join(WORKLOADS)} or all (default: {' '.join(USUAL)})")
    add("--repeats", type=int, default=3, choices=range(1, 10), metavar="N",
        help="take the median of this many (default: 3)")
    add("--scale", type=float, default=1, help="multiply counts and durations (default: 1)")
    add("--share", type=float, default=0.5,
        help="of the ceiling, at which endurance runs (default: 0.5)")
    add("--queue-type", choices=["quorum", "classic"], default="quorum",
        help="of every contender's consumer queues (default: quorum)")
    add("--no-peers", action="store_true",
        help="keep the saved figures of the plugin and the TTL levels")
    add("--report", action="store_true", help="measure nothing; print the saved results")
    options = parser.parse_args()
    if options.workloads == ["all"]:
        options.workloads = list(WORKLOADS)
    for name in set(options.workloads) - set(WORKLOADS):
        parser.error(f"no workload is called {name}")
    if not 0 < options.scale <= 2:
        parser.error("--scale must be above 0 and at most 2")
    if not 0 < options.share <= 1:
        parser.error("--share must be above 0 and at most 1")
    return options


def describe_setting(options, postgres):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "Machine": f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else 'unknown'}), "
                   f"{megabytes('meminfo', 'MemTotal') / 1024:.0f} GB, shared by every process",
        "Broker": f"RabbitMQ {find_installation().version}, one node, no busy waiting, "
                  f"{options.queue_type} consumer queues",
        "Database": f"PostgreSQL {postgres.sql('SHOW server_version')[0][0].split()[0]}, "
                    + ", ".join(f"{key} = {value}" for key, value in POSTGRES_SETTINGS.items()),
        "Scale": f"{options.scale:g} times the counts and durations named below",
    }


def run_pass(name, options, results, directory):
    """Runs a workload once, on servers of its own. False if a step failed."""
    authority = Authority(directory)
    tls = authority if name == "width" else None
    with (Postgres(POSTGRES_SETTINGS, tls) as postgres, Broker(PLUGIN, tls=tls) as broker):
        results.setting = describe_setting(options, postgres)
        rig = Rig(name, options, results, broker, postgres, authority)
        with rig.step(name):
            WORKLOADS[name].run(rig)
    return not rig.failed


def run_workload(name, options, results):
    start, succeeded = time.monotonic(), True
    results.notes[name] = [note for note in results.notes.get(name, [])
                           if options.no_peers and note.startswith("the plugin")]
    for _ in range(options.repeats if WORKLOADS[name].is_repeated else 1):
        with tempfile.TemporaryDirectory(prefix="delayd-bench-") as directory:
            succeeded &= run_pass(name, options, results, Path(directory))
        results.save()
    print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return succeeded


def section(name, results):
    lines = [rows.cells(row, name, results) for row in WORKLOADS[name].rows]
    peaks = [sample["value"] for sample in results.samples(f"{name}.peak")]
    return (f"\n## {name}\n\n{rows.markdown(lines)}"
            + (f"\ndelayd's peak memory in any run: {max(peaks):.0f} MB.\n" if peaks else "")
            + "".join(f"\nNote: {note}.\n" for note in results.notes[name]))


def write_plots(name, results):
    found = {who: results.median(f"{name}.{who}.p99") for who in ("delayd", "merged", "plugin")}
    samples = {who: sample for who, sample in found.items() if sample}
    for who, sample in samples.items():
        label = {"merged": "delayd with merge = 500", "plugin": "the plugin"}.get(who, who)
        (results.path.parent / f"{name}-{who}.svg").write_text(
            plot.svg(f"p99 lateness: {label}", sample, plot.Axes(samples.values())))


def write_report(results):
    """Writes the table and plots of all that is saved, and returns the table."""
    names = [name for name in WORKLOADS if name in results.notes]
    text = "".join(f"- {key}: {value}.\n" for key, value in results.setting.items())
    for name in names:
        text += section(name, results)
        write_plots(name, results)
    results.path.with_suffix(".md").write_text(text)
    return text


def main():
    options = parse_options()
    # So that the servers' files, which can be gigabytes, are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger("pika").setLevel(logging.CRITICAL)
    os.environ.setdefault("DELAYD_BUILD", "build")
    variant = f"{find_installation().version}-{options.queue_type}-x{options.scale:g}"
    results = Results(build_directory() / "bench" / variant / "results.json")
    if options.report and not results.figures:
        sys.exit(f"nothing is saved in {results.path}")
    succeeded = True
    for name in [] if options.report else options.workloads:
        succeeded &= run_workload(name, options, results)
        write_report(results)
    print(f"{write_report(results)}\nSaved in {results.path.parent}")
    is_faulty = any(any(results.faults(figure).values()) for figure in results.fresh
                    if figure.split(".")[1] not in ("plugin", "ladder"))
    return int(is_faulty or not succeeded)


if __name__ == "__main__":
    sys.exit(main())
