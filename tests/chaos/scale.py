"""Each scenario has two sizes: quick, in scripts/test, and full, in `make chaos`."""

import json
import os

# `make chaos` names a file here, to which the scenarios add what they measure.
RESULTS_VARIABLE = "DELAYD_CHAOS_RESULTS"
FULL = RESULTS_VARIABLE in os.environ
SEED = int(os.environ.get("DELAYD_CHAOS_SEED", "1"))


def sized(quick, full):
    return full if FULL else quick


def full_only(test):
    """Leaves a scenario out of the quick selection."""
    test.__test__ = FULL
    return test


def record(**result):
    if FULL:
        with open(os.environ[RESULTS_VARIABLE], "a") as results:
            results.write(json.dumps(result) + "\n")


def record_figure(figure, value, unit, goal=None):
    """Figures are reported, not asserted, since they depend on the machine."""
    record(figure=figure, value=value, unit=unit, goal=goal)
