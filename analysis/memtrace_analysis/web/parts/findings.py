"""The findings, each with the GPU or host and the time that show it best."""

from __future__ import annotations

from dataclasses import dataclass

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings import Diagnosis, Finding
from memtrace_analysis.web.parts.places import Place

_OF_HOSTS = ("host_duplicate", "host_growth", "shm_pressure", "killed")
_OUTSIDE_TENSORS = (
    "process_overhead",
    "communicator_overhead",
    "foreign_process",
    "fragmentation",
    "outside_allocator",
)
_BETWEEN_RANKS = ("host_duplicate", "host_growth", "rpc_retained")
_MOST_PLACED = 24  # each takes a query


@dataclass(frozen=True)
class Card:
    finding: Finding
    place: Place | None

    @property
    def view(self) -> dict[str, bool]:
        """How the timeline shows it best: as the whole GPU, stacked by rank, or as usual."""
        if self.finding.kind in _OUTSIDE_TENSORS:
            return {"whole": True}
        return {"byRank": self.finding.kind in _BETWEEN_RANKS}

    @property
    def position(self) -> int | None:
        ts_ns = self.finding.seen_ns or self.finding.failed_ns
        return ts_ns - self.place.origin if ts_ns and self.place and self.place.has_clock else None

    @property
    def moment(self) -> str:
        """The name of its list of live allocations."""
        if self.position is not None:
            return "instant"
        return "oom" if self.finding.kind == "oom" else "peak"


def cards(database: Database, diagnosis: Diagnosis, places: dict[str, Place]) -> list[Card]:
    return [
        Card(finding, places.get(_place(database, finding)) if index < _MOST_PLACED else None)
        for index, finding in enumerate(diagnosis.findings)
    ]


def _place(database: Database, finding: Finding) -> str:
    on_host = finding.kind in _OF_HOSTS
    if finding.device is None and not on_host:
        return ""
    sql = load("page/finding_place")
    rows = database.rows(sql, ranks=list(finding.ranks or []), device=finding.device, on_host=on_host)
    return str(rows[0]["place"]) if rows else ""
