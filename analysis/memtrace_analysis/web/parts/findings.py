"""The findings, each tied to the place in which it is best seen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from memtrace_analysis import sqltext

if TYPE_CHECKING:
    from memtrace_analysis.database import Database
    from memtrace_analysis.findings import Diagnosis, Finding

_OF_HOSTS = ("host_duplicate", "host_growth", "shm_pressure", "killed")
_MOST_PLACED = 24  # each takes a query


@dataclass(frozen=True)
class Card:
    finding: Finding
    place: str | None


def cards(database: Database, diagnosis: Diagnosis) -> list[Card]:
    return [
        Card(finding, _place(database, finding) if turn < _MOST_PLACED else None)
        for turn, finding in enumerate(diagnosis.findings)
    ]


def _place(database: Database, finding: Finding) -> str | None:
    on_host = finding.kind in _OF_HOSTS
    if finding.device is None and not on_host:
        return None
    sql = sqltext.load("page/placed_findings")
    rows = database.rows(sql, ranks=list(finding.ranks or []), device=finding.device, on_host=on_host)
    return rows[0]["place"] if rows else None
