"""The last collectives of each rank."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings import Finding
from memtrace_analysis.result import Row

_CALLS = 4
_MOST_GROUPS = 32


@dataclass(frozen=True)
class Tails:
    groups: list[Row]  # ranks that ended alike
    left_out: list[int]  # ranks
    stuck: bool


def tails(database: Database, findings: Sequence[Finding]) -> Tails | None:
    groups = database.rows(load("page/collectives"), calls=_CALLS)
    if not groups:
        return None
    mismatches = [finding for finding in findings if finding.kind == "collective_mismatch"]
    accused = {rank for finding in mismatches for rank in finding.ranks or ()}
    largest = max(groups, key=lambda group: len(group["ranks"]))
    # The majority shows what is usual, and the smallest groups what is not.
    by_interest = sorted(groups, key=lambda g: (g is not largest, accused.isdisjoint(g["ranks"]), len(g["ranks"])))
    shown = sorted(by_interest[:_MOST_GROUPS], key=lambda group: group["ranks"][0])
    left_out = [rank for group in by_interest[_MOST_GROUPS:] for rank in group["ranks"]]
    waiting = any(call["outcome"] is None for group in groups for call in group["calls"])
    return Tails(shown, left_out, bool(mismatches) or (waiting and not database.run.running))
