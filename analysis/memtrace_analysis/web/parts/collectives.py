"""The last collectives of each process group, with the ranks' calls aligned by their number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings import Finding
from memtrace_analysis.result import Row

_MOST_TABLES = 6
_MOST_ROWS = 32


@dataclass(frozen=True)
class Table:
    group: Row
    rows: list[Row]  # ranks that ended alike, with a cell or None for each of the group's numbers
    left_out: list[int]  # ranks


@dataclass(frozen=True)
class Tails:
    tables: list[Table]
    left_out: int  # groups
    stuck: bool


def tails(database: Database, findings: Sequence[Finding]) -> Tails | None:
    mismatches = [finding for finding in findings if finding.kind == "collective_mismatch"]
    groups = database.rows(load("page/collectives"), instants=[each.seen_ns for each in mismatches if each.seen_ns])
    if not groups:
        return None
    # In a job that runs, or that ended well, a call with no end is no sign of trouble.
    has_hung = any(finding.severity == "error" for finding in mismatches)
    troubled = {"killed", "exception", *["running"] * has_hung}
    for row in (row for group in groups for row in group["rows"]):
        for call in row["calls"]:
            call["waits"] = call["outcome"] is None and row["sees_ends"] and row["exit_state"] in troubled
    groups.sort(key=lambda group: (group["accused"] is None, not _has_waiting(group), group["is_pairwise"]))
    accused = {rank for finding in mismatches for rank in finding.ranks or ()}
    tables = [_table(group, accused) for group in groups[:_MOST_TABLES]]
    return Tails(tables, len(groups) - len(tables), bool(mismatches) or any(map(_has_waiting, groups)))


def _has_waiting(group: Row) -> bool:
    return any(call["waits"] for row in group["rows"] for call in row["calls"])


def _table(group: Row, accused: set[int]) -> Table:
    rows = group["rows"]
    for row in rows:
        by_number = {call["number"]: call for call in row["calls"]}
        row["cells"] = [by_number.get(number) for number in group["numbers"]]
    for column, number in enumerate(group["numbers"]):
        _mark_odd(rows, column, is_accused=number == group["accused"] and not group["is_pairwise"])
    largest = max(rows, key=lambda row: len(row["ranks"]))
    # The majority shows what is usual, and the smallest sets of ranks what is not.
    by_interest = sorted(rows, key=lambda r: (r is not largest, accused.isdisjoint(r["ranks"]), len(r["ranks"])))
    shown = sorted(by_interest[:_MOST_ROWS], key=lambda row: row["ranks"][0])
    return Table(group, shown, [rank for row in by_interest[_MOST_ROWS:] for rank in row["ranks"]])


def _mark_odd(rows: list[Row], column: int, *, is_accused: bool) -> None:
    """At the call that a finding accuses, a cell is odd unless most of the ranks that got there share it."""
    calls = [(row["cells"][column], len(row["ranks"])) for row in rows if row["cells"][column]]
    votes: Counter[tuple[object, ...]] = Counter()
    for call, ranks in calls:
        votes[call["op"], call["bytes"], call["dtype"]] += ranks
    for call, _ in calls:
        call["is_odd"] = is_accused and 2 * votes[call["op"], call["bytes"], call["dtype"]] <= votes.total()
