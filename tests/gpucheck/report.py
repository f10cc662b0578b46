"""The report's lines and its text."""

from collections import Counter
from dataclasses import dataclass

CONFIRMED, DIFFERS, NOT_RUN = "confirmed", "differs", "not run"
MIB = 1 << 20


@dataclass(frozen=True)
class Line:
    status: str
    claim: str
    figures: str


def _shown(value):
    if isinstance(value, bool) or not isinstance(value, int):
        return {True: "yes", False: "no", None: "unknown"}.get(value, value)
    return f"{value / MIB:,.0f} MiB" if value % MIB == 0 else f"{value:,} B"


def compare(claim, source, said, truth, share=0.0, slack=0):
    """`source` said one thing, and the machine another. Whole numbers are bytes, and may be that far apart."""
    are_sizes = type(said) is int and type(truth) is int
    agree = abs(said - truth) <= max(slack, share * truth) if are_sizes else said == truth
    figures = _shown(truth) if said == truth else f"{source} {_shown(said)}, measured {_shown(truth)}"
    return Line(CONFIRMED if agree else DIFFERS, claim, figures)


def text(machine, lines, seconds):
    where = "**the simulator**, which proves nothing about hardware" if machine["simulated"] else "**a real GPU**"
    counts = Counter(line.status for line in lines)
    rows = [f"| {line.status} | {line.claim} | {line.figures.replace('|', '/')} |" for line in lines]
    summary = ", ".join(f"{counts[status]} {status}" for status in (CONFIRMED, DIFFERS, NOT_RUN))
    heading = ["# memtrace gpu-check", "", f"Run on {where}: {machine['gpu']}.", f"With {machine['versions']}."]
    return "\n".join(
        [*heading, f"In {seconds:.0f} s: {summary}.", "", "| | Claim | Figures |", "|---|---|---|", *rows, ""]
    )
