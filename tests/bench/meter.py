"""CPU time and memory of processes, from /proc."""

import contextlib
import os
import re
from pathlib import Path


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _family(pid):
    members = [pid]
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if int(_stat(path.name)[1]) == pid:
                members.append(int(path.name))
    return members


def _family_total(process, read):
    total = 0
    for pid in _family(process.pid):
        with contextlib.suppress(OSError):
            total += read(pid)
    return total


def cpu_seconds(process):
    """User and system time, with that of its children, living or ended."""
    ticks = _family_total(process, lambda pid: sum(map(int, _stat(pid)[11:15])))
    return ticks / os.sysconf("SC_CLK_TCK")


def megabytes(file, name):
    found = re.search(rf"^{name}:\s+(\d+) kB", Path("/proc", file).read_text(), re.M)
    return int(found[1]) / 1024 if found else 0


def resident_mb(process):
    return megabytes(f"{process.pid}/status", "VmRSS")


def peak_resident_mb(process):
    return megabytes(f"{process.pid}/status", "VmHWM")


def shared_out_mb(process):
    """The memory of a process and its children, with what they share counted once."""
    return _family_total(process, lambda pid: megabytes(f"{pid}/smaps_rollup", "Pss"))


class CpuMeter:
    """Counts from when it is made. `processes` maps names to running processes."""

    def __init__(self, processes):
        self._processes = processes
        self._start = {name: cpu_seconds(process) for name, process in processes.items()}

    def microseconds_each(self, count):
        return {name: (cpu_seconds(process) - self._start[name]) * 1e6 / count
                for name, process in self._processes.items()}
