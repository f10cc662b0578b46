"""A frame in words, for a terminal or for Markdown."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from memtrace_analysis.live.frame import Frame
from memtrace_analysis.result import Result
from memtrace_analysis.text import layout, units, words
from memtrace_analysis.text.document import Document
from memtrace_analysis.text.layout import Row

_WIDEST_LIST = 9


@dataclass(frozen=True, repr=False)
class _FrameResult(Result):
    frame: Frame

    def document(self, max_rows: int = 0) -> Document:
        rows = folded(self.frame)
        table = layout.table(heading(self.frame), rows, COLUMNS | {"state": state}, len(rows))
        sections = [table]
        if rows:
            chosen = most_notable(rows)
            table.lines.append(host(chosen))
            sections.append(layout.table(holders_heading(chosen), chosen["holders"], HOLDER_COLUMNS))
        return Document(sections, self.notes)


def as_result(frame: Frame) -> Result:
    return _FrameResult(frame.table, frame.notes, frame)


def folded(frame: Frame) -> list[Row]:
    """What is allocated just now depends on where in its step a rank is, so it does not set ranks apart."""
    rows = [row | {"has_stepped": bool(row["step"]), "grows": grows(row)} for row in frame.rows]
    keys = ("state", "reason", "has_stepped", "grows")
    return layout.merged(rows, keys, ("peak_allocated_bytes", "reserved_bytes", "free_bytes"))


def grows(row: Row) -> bool:
    """By a thousandth of its peak or more, which the last batch's changing size seldom explains."""
    rate = row["growth_bytes_per_step"] or row["growth_bytes_per_minute"] or 0
    return rate > 0 and rate * 1000 >= row["peak_allocated_bytes"]


def most_notable(rows: Sequence[Row]) -> Row:
    """The ranks that wait, or raise, often do so because of one that has stalled or was killed."""
    return max(
        rows, key=lambda row: (row["state"] in ("stalled", "killed"), grows(row), row["peak_allocated_bytes"] or 0)
    )


def heading(frame: Frame) -> str:
    run = frame.run
    parts = [
        run.label or PurePath(run.script or "").name or run.path.name,
        f"{'running for' if run.running else 'ran for'} {units.format_duration(frame.duration_ns)}",
        f"attempt {run.attempt}" if run.attempt else "",
        f"no trace of {words.who(run.missing_ranks)}" if run.missing_ranks else "",
        "simulated GPUs" if run.simulated else "",
    ]
    return ", ".join(filter(None, parts))


def state(row: Row) -> str:
    """Empty if all is well."""
    duration = row["state_duration_ns"]
    return f"{row['reason']} for {units.format_duration(round(duration, -9))}" if duration else row["reason"] or ""


def host(row: Row) -> str:
    parts = []
    if row["host_free_bytes"] is not None and row["host_capacity_bytes"]:
        parts.append(f"{_size(row, 'host_free_bytes')} free of {_size(row, 'host_capacity_bytes')}")
    if row["host_bytes"]:
        loaders = f", its loaders {_size(row, 'loader_bytes')}" if row["loader_bytes"] else ""
        parts.append(f"{words.whose([row])} has {_size(row, 'host_bytes')}{loaders}")
    return f"Host RAM: {'; '.join(parts) or 'not recorded'}"


def holders_heading(row: Row) -> str:
    if row["device"] is None:
        return f"No allocation of {words.whose([row])} was recorded"
    peers = f", like {words.whose(layout.members(row)[1:])}" if len(layout.members(row)) > 1 else ""
    return f"Largest holders on {row['device']} of {words.whose([row])}{peers}"


def outcome(frame: Frame) -> list[str]:
    failed = layout.grouped((row for row in frame.rows if row["reason"]), lambda row: row["reason"])
    ending = "failed" if failed else "finished" if {row["state"] for row in frame.rows} == {"clean"} else "ended"
    return [
        f"The job {ending} after {units.format_duration(frame.duration_ns)}.",
        *(f"  {words.subject(rows)}: {reason}" for reason, rows in failed.items()),
        f"Next, run: memtrace diagnose {shlex.quote(str(frame.run.path))}",
    ]


def _ranks(row: Row) -> str:
    listed = layout.who(row).replace(", ", ",")
    return listed if len(listed) <= _WIDEST_LIST or "members" not in row else f"{len(row['members']):,} ranks"


def _gpus(row: Row) -> str:
    names = {member["device"] or "-" for member in layout.members(row)}
    if not all(name.startswith("cuda:") for name in names):
        return "/".join(sorted({name.partition(":")[0] for name in names}))
    listed = units.format_ranks(int(name.removeprefix("cuda:")) for name in names).replace(", ", ",")
    return listed if len(listed) <= 5 else "many"


def _step(row: Row) -> str:
    return str(min((member["step"] for member in layout.members(row) if member["step"] is not None), default="-"))


def _size(row: Row, column: str) -> str:
    return "-" if row[column] is None else units.format_size(row[column])


def _trend(row: Row) -> str:
    for unit, column in (("step", "growth_bytes_per_step"), ("min", "growth_bytes_per_minute")):
        if row[column] is not None:
            return f"{layout.signed(row[column])}/{unit}" if row[column] else "steady"
    return "-"


def _line(holder: Row) -> str:
    library = layout.where({"file": holder["library_file"], "line": holder["library_line"]})
    return " > ".join(filter(None, [layout.where(holder), library]))


COLUMNS: layout.Cells = {
    "rank": _ranks,
    "gpu": _gpus,
    "step": _step,
    "allocated": lambda row: _size(row, "allocated_bytes"),
    "reserved": lambda row: _size(row, "reserved_bytes"),
    "peak": lambda row: _size(row, "peak_allocated_bytes"),
    "free": lambda row: _size(row, "free_bytes"),
    "trend": _trend,
}
HOLDER_COLUMNS: layout.Cells = {
    "size": "bytes",
    "category": "category",
    "line": _line,
    "op": lambda holder: (holder["op"] or "").removeprefix("aten::"),
}
