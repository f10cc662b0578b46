"""What the API calls places: GPUs, hosts, and each process's CPU and pinned tensors."""

from __future__ import annotations

from dataclasses import dataclass, fields

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.result import Row
from memtrace_analysis.text import units

_KINDS = {"gpu": "GPU", "cpu": "CPU tensors", "pinned": "Pinned memory"}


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
    importance: int  # the lowest is shown first
    has_history: bool  # a snapshot may hold only its final state
    has_clock: bool  # an old snapshot has none, and its positions are the numbers of its events
    origin: int  # browsers count exactly only up to 2**53, so the page gets positions relative to this

    def position(self, ts_ns: int | None) -> int | None:
        return ts_ns - self.origin if ts_ns and self.has_clock else None


def find_places(database: Database) -> dict[str, Place]:
    run = database.run
    started_ns = None if run.imported else min(process.started_ns for process in run.processes)
    rows = database.rows(load("page/places"), started_ns=started_ns, imported=run.imported)
    many_hosts = len({row["host"] for row in rows}) > 1
    names = [field.name for field in fields(Place) if field.name != "title"]
    return {row["key"]: Place(title=_title(row, run, many_hosts), **{n: row[n] for n in names}) for row in rows}


def find_place(database: Database, key: str) -> Place:
    places = find_places(database)
    if key not in places:
        some = list(places) if len(places) <= 8 else [*list(places)[:8], "..."]
        raise MemtraceError(f"This run has no GPU, host or device {key[:80]!r}. It has: {', '.join(some) or 'none'}.")
    return places[key]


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
