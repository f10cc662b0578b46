"""What the API calls places: GPUs, hosts, and each process's CPU and pinned tensors."""

from __future__ import annotations

from dataclasses import dataclass

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.result import Row
from memtrace_analysis.text import units

_KINDS = {"gpu": "GPU", "cpu": "CPU tensors", "host": "Host RAM", "pinned": "Pinned memory"}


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
    has_slow_startup: bool
    has_history: bool  # a snapshot may hold only its final state
    has_clock: bool  # an old snapshot has none, and its positions are the numbers of its events
    origin: int  # browsers count exactly only up to 2**53, so the page gets positions relative to this

    def position(self, ts_ns: int | None) -> int | None:
        return ts_ns - self.origin if ts_ns and self.has_clock else None


def find_places(database: Database) -> dict[str, Place]:
    rows = database.rows(load("page/places"))
    starts = [row["from_ns"] for row in rows if row["from_ns"]]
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
            has_slow_startup=row["training_ns"] is not None,
            has_history=row["from_ns"] is not None or not database.run.imported,
            has_clock=bool(row["from_ns"]),
            origin=origin if row["from_ns"] else 0,
        )
        for row in rows
    }


def find_place(database: Database, key: str) -> Place:
    places = find_places(database)
    if key not in places:
        some = list(places) if len(places) <= 8 else [*list(places)[:8], "..."]
        raise MemtraceError(f"This run has no GPU, host or device {key[:80]!r}. It has: {', '.join(some) or 'none'}.")
    return places[key]


def by_importance(places: dict[str, Place], with_findings: list[str]) -> list[Place]:
    """Those that findings point at, then those that ran out of memory, then the fullest of each kind."""
    positions: dict[str, int] = {}
    for kind in _KINDS:
        fullest = sorted((p for p in places.values() if p.kind == kind), key=lambda p: -(p.peak_bytes or 0))
        # One of each other kind is taken for every eight GPUs.
        positions |= {place.key: index if kind == "gpu" else index * 8 for index, place in enumerate(fullest)}
    order = {key: index for index, key in enumerate(dict.fromkeys(with_findings))}
    return sorted(
        places.values(),
        key=lambda p: (order.get(p.key, len(order)), not p.has_oom, positions[p.key], list(_KINDS).index(p.kind)),
    )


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
    return f"{name} of {run.processes[row['number']].name}"
