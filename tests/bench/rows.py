"""The rows of the table: a figure, the peer that it is compared with, and its target."""

from dataclasses import dataclass
from typing import Callable, Optional


@dataclass(frozen=True)
class Target:
    text: str
    is_met: Callable[[float, float], bool]
    needs_peer: bool = True


def at_least(ratio):
    return Target(f"≥ {ratio}×", lambda value, peer: value >= ratio * peer)


def at_most(ratio):
    return Target(f"≤ {ratio}×", lambda value, peer: value <= ratio * peer)


def times_lower(ratio):
    return at_most(1 / ratio)


def up_to(limit):
    return Target(f"≤ {limit}", lambda value, peer: value <= limit, needs_peer=False)


@dataclass(frozen=True)
class Row:
    text: str
    unit: str
    figure: str
    peer: Optional[str] = None
    target: Optional[Target] = None
    peer_label: Optional[str] = None


HEADINGS = ["workload", "delayd", "peer", "ratio", "target", "verdict", "lost/dup/early",
            "CPU µs: delayd/PostgreSQL/broker", "the peer's", "runs"]


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _amount(sample, unit):
    return f"{_number(sample['value'])}{'' if unit == '/s' else ' '}{unit}".strip()


def _faults(faults):
    if not faults:
        return ""
    usual = ("lost", "duplicates", "early")
    return "/".join(str(faults[name]) for name in usual) + "".join(
        f", {count} {name}" for name, count in faults.items() if count and name not in usual)


def _cpu(sample):
    return "/".join(f"{us:.1f}" for us in sample.get("cpu_us", {}).values())


def _verdict(target, sample, peer, faults):
    if any(faults.values()):
        return "FAULTY"
    if not target:
        return ""
    if target.needs_peer and not peer:
        return "no peer"
    return "met" if target.is_met(sample["value"], peer and peer["value"]) else "short"


def _peer(row, peer, faults):
    if not row.peer:
        return ""
    text = f"{row.peer_label or row.peer.split('.')[0]}: "
    text += _amount(peer, row.unit) if peer else "skipped"
    return text + (f" ({_faults(faults)})" if any(faults.values()) else "")


def cells(row, workload, results):
    figure, peer_figure = f"{workload}.{row.figure}", f"{workload}.{row.peer}"
    sample, peer = results.median(figure), results.median(peer_figure)
    if not sample:
        return [row.text, "not measured"] + [""] * (len(HEADINGS) - 2)
    faults = results.faults(figure)
    return [
        row.text, _amount(sample, row.unit), _peer(row, peer, results.faults(peer_figure)),
        f"{_number(sample['value'] / peer['value'])}×" if peer and peer["value"] > 0 else "",
        row.target.text if row.target else "", _verdict(row.target, sample, peer, faults),
        _faults(faults), _cpu(sample), _cpu(peer or {}), str(len(results.samples(figure)))]


def markdown(lines):
    """A table that reads well in a terminal too."""
    widths = [max(map(len, column)) for column in zip(HEADINGS, *lines)]
    return "".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths)) + " |\n"
        for line in [HEADINGS, ["-" * width for width in widths], *lines])
