"""The findings, each with the GPU or host and the time that show it best."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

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
_FINDINGS = pa.schema({"finding": "int32", "ranks": pa.list_(pa.int32()), "device": "string", "on_host": "bool"})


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
        return self.place.position(self.finding.seen_ns or self.finding.failed_ns) if self.place else None


def cards(database: Database, diagnosis: Diagnosis, places: dict[str, Place]) -> list[Card]:
    rows = [
        {"finding": number, "ranks": each.ranks or [], "device": each.device, "on_host": each.kind in _OF_HOSTS}
        for number, each in enumerate(diagnosis.findings)
    ]
    found = database.rows(load("page/finding_places"), findings=pa.Table.from_pylist(rows, _FINDINGS))
    best = {row["finding"]: places[row["place"]] for row in found}
    return [Card(finding, best.get(number)) for number, finding in enumerate(diagnosis.findings)]
