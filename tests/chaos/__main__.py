"""Runs every scenario at full size, and prints the tables. Arguments go to pytest."""

import json
import os
import subprocess
import sys
import tempfile
import time

from harness import ROOT

from .scale import RESULTS_VARIABLE, SEED

LEAST_MESSAGES = 1_000_000
COUNTS = ("messages", "lost", "early", "duplicates")


def print_table(headings, rows):
    print()
    for cells in (headings, ["---"] + ["--:"] * (len(headings) - 1), *rows):
        texts = (f"{cell:,.0f}" if isinstance(cell, (int, float)) else cell or "" for cell in cells)
        print(f"| {' | '.join(texts)} |")


def print_faults(faults):
    columns = ("fault", *COUNTS, "allowed", "others_late_ms")
    totals = ["All", *(sum(fault[count] for fault in faults) for count in COUNTS), "", ""]
    print_table(
        ["Fault", "Messages", "Lost", "Early", "Repeated", "Bound", "Other routes late, p99 ms"],
        [[fault[column] for column in columns] for fault in faults] + [totals])


def print_figures(figures):
    def goal_of(figure):
        missed = figure["goal"] and figure["value"] > figure["goal"]
        return f"{figure['goal']:,} (missed)" if missed else figure["goal"]
    print_table(["Figure", "Measured", "At most"],
                [[f"{each['figure']}, {each['unit']}", each["value"], goal_of(each)]
                 for each in figures])


def main(arguments):
    started = time.monotonic()
    with tempfile.NamedTemporaryFile("r", prefix="delayd-chaos-") as file:
        status = subprocess.call(
            [sys.executable, "-m", "pytest", "--verbose", "-o", "python_files=test_chaos_*.py",
             *arguments], cwd=ROOT, env={**os.environ, RESULTS_VARIABLE: file.name})
        results = [json.loads(line) for line in file]
    faults = [result for result in results if "fault" in result]
    print_faults(faults)
    print_figures([result for result in results if "figure" in result])
    print(f"\nSeed {SEED}, {time.monotonic() - started:.0f} s.")
    if status:
        sys.exit("Not every scenario passed: see above the tables.")
    if not arguments and sum(fault["messages"] for fault in faults) < LEAST_MESSAGES:
        sys.exit(f"Fewer than {LEAST_MESSAGES:,} messages were sent.")


main(sys.argv[1:])
