"""The findings, each with the GPU or host and the time that show it best."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings import Diagnosis, Finding
from memtrace_analysis.result import Row
from memtrace_analysis.web.parts import keepers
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
_EACH = {"finding": pa.int32(), "ranks": pa.list_(pa.int32())}
_FINDINGS = pa.schema(_EACH | {"device": pa.string(), "on_host": pa.bool_()})
_WITH_KEEPERS = pa.schema(_EACH | {"place": pa.string(), "kept_by": pa.string(), "ts_ns": pa.int64()})


@dataclass(frozen=True)
class Card:
    finding: Finding
    place: Place | None
    ts_ns: int | None  # None if it is about the peak, or about no one time
    scan: Row | None  # the heap scan that it rests on

    @property
    def view(self) -> dict[str, bool]:
        """How the timeline shows it best: as the whole GPU, stacked by rank, or as usual."""
        if self.finding.kind in _OUTSIDE_TENSORS:
            return {"whole": True}
        return {"byRank": self.finding.kind in _BETWEEN_RANKS}

    @property
    def position(self) -> int | None:
        return self.place.position(self.ts_ns) if self.place else None

    @property
    def scan_name(self) -> str | None:
        return keepers.name_of(self.scan) if self.scan else None


def cards(database: Database, diagnosis: Diagnosis, places: dict[str, Place]) -> list[Card]:
    rows = [
        vars(each) | {"finding": number, "on_host": each.kind in _OF_HOSTS, "ts_ns": each.ts_ns}
        for number, each in enumerate(diagnosis.findings)
    ]
    found = database.rows(load("page/finding_places"), findings=pa.Table.from_pylist(rows, _FINDINGS))
    best, scans = {row["finding"]: places[row["place"]] for row in found}, {}
    named = [rows[number] | {"place": place.key} for number, place in best.items() if rows[number]["kept_by"]]
    if named and keepers.has_scans(database):
        found = database.rows(load("page/finding_scans"), findings=pa.Table.from_pylist(named, _WITH_KEEPERS))
        scans = {row["finding"]: row for row in found}
    return [Card(each, best.get(n), each.ts_ns, scans.get(n)) for n, each in enumerate(diagnosis.findings)]
