"""The places that hold memory: GPUs, hosts, and each process's CPU and pinned tensors."""

from __future__ import annotations

from dataclasses import dataclass

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.result import Row
from memtrace_analysis.text import units

_KINDS = {"gpu": "GPU", "host": "Host RAM", "cpu": "CPU tensors", "pinned": "Pinned memory"}


@dataclass(frozen=True)
class Place:
    key: str
    kind: str
    title: str
    host: str | None
    ranks: list[int]
    peak_bytes: int | None
    limit_bytes: int | None
    exact: bool
    has_stray: bool
    has_oom: bool
    starts_idle: bool
    has_history: bool  # a snapshot may hold only its final state
    has_clock: bool  # an old snapshot has none, and its positions are the numbers of its events
    origin: int  # browsers count exactly only up to 2**53, so the page gets positions relative to this


def find_places(database: Database) -> dict[str, Place]:
    rows = database.rows(load("page/places"))
    starts = [row["from_ns"] for row in rows if _has_clock(row)]
    if not database.run.imported:
        starts += [process.started_ns for process in database.run.processes]
    origin, many_hosts = min(starts, default=0), len({row["host"] for row in rows}) > 1
    return {
        row["place"]: Place(
            key=row["place"],
            title=_title(row, database.run, many_hosts),
            ranks=row["ranks"] or [],
            **{
                name: row[name]
                for name in ("kind", "host", "peak_bytes", "limit_bytes", "exact", "has_stray", "has_oom")
            },
            starts_idle=row["busy_ns"] is not None,
            has_history=row["from_ns"] is not None or not database.run.imported,
            has_clock=_has_clock(row),
            origin=origin if _has_clock(row) else 0,
        )
        for row in rows
    }


def place_named(places: dict[str, Place], key: str) -> Place:
    if key not in places:
        some = ", ".join(list(places)[:8]) + ", ..." * (len(places) > 8)
        raise MemtraceError(f"This run has no place {key[:80]!r}. It has: {some or 'none'}.")
    return places[key]


def by_interest(places: dict[str, Place], accused: list[str]) -> list[Place]:
    """Those that findings point at, then those that failed or have strays, then the fullest of each kind."""
    turns: dict[str, int] = {}
    for kind in _KINDS:
        fullest = sorted((p for p in places.values() if p.kind == kind), key=lambda p: -(p.peak_bytes or 0))
        # Where there are GPUs, the other kinds get one turn for every eight of theirs.
        turns |= {place.key: turn if kind == "gpu" else turn * 8 for turn, place in enumerate(fullest)}
    order = {key: turn for turn, key in enumerate(dict.fromkeys(accused))}
    kinds = ["gpu", "cpu", "host", "pinned"]
    return sorted(
        places.values(),
        key=lambda p: (order.get(p.key, len(order)), not p.has_oom, turns[p.key], kinds.index(p.kind)),
    )


def _has_clock(row: Row) -> bool:
    return bool(row["from_ns"])


def _title(row: Row, run: Run, many_hosts: bool) -> str:
    host = f" on {row['host'][:60]}" if many_hosts and row["host"] else ""
    if row["kind"] == "host":
        return f"Host RAM{host}"
    if row["gpu_index"] is not None:
        return f"GPU {row['gpu_index']}{host}"
    name = (row["names"] or [_KINDS[row["kind"]]])[0]
    if len(run.processes) == 1 or (row["kind"] == "gpu" and not row["ranks"]):
        return str(name)
    if row["ranks"]:
        return f"{name} of {units.name_ranks(row['ranks'][:1])}"
    process = run.processes[row["number"]]
    return f"{name} of {process.name}"
