"""The last collectives of each process group, with the ranks' calls aligned by their number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings import Finding
from memtrace_analysis.result import Row

_MAX_GROUPS = 6
_MAX_ROWS = 32


def last_calls(database: Database, findings: Sequence[Finding]) -> Row | None:
    """The `groups` to show, how many are `left_out`, and whether the job is `stuck` in a collective."""
    mismatches = [finding for finding in findings if finding.kind == "collective_mismatch"]
    groups = database.rows(load("page/collectives"), instants=[each.seen_ns for each in mismatches if each.seen_ns])
    if not groups:
        return None
    # In a job that is running, or that ended well, a call with no end is no sign of trouble.
    failed_states = {"killed", "exception"}
    if any(finding.severity == "error" for finding in mismatches):
        failed_states.add("running")
    for group in groups:
        calls = [(row, call) for row in group["rows"] for call in row["calls"]]
        for row, call in calls:
            call["differs"] = False
            call["waits"] = call["outcome"] is None and row["sees_ends"] and row["exit_state"] in failed_states
        group["waits"] = any(call["waits"] for _, call in calls)
        if not group["is_pairwise"]:
            _mark_minority([(row, call) for row, call in calls if call["number"] == group["mismatch"]])
        _limit_rows(group, {rank for finding in mismatches for rank in finding.ranks or ()})
    groups.sort(key=lambda group: (group["mismatch"] is None, not group["waits"], group["is_pairwise"]))
    is_stuck = bool(mismatches) or any(group["waits"] for group in groups)
    return {"groups": groups[:_MAX_GROUPS], "left_out": len(groups[_MAX_GROUPS:]), "stuck": is_stuck}


def _mark_minority(calls: list[tuple[Row, Row]]) -> None:
    """A call `differs` unless most of the ranks that reached its number made the same one."""
    ranks = Counter((call["op"], call["bytes"], call["dtype"]) for row, call in calls for _ in row["ranks"])
    for _, call in calls:
        call["differs"] = 2 * ranks[call["op"], call["bytes"], call["dtype"]] <= ranks.total()


def _limit_rows(group: Row, blamed: set[int]) -> None:
    """The majority shows what is usual, and the smallest sets of ranks what is not."""
    largest = max(group["rows"], key=lambda row: len(row["ranks"]))
    rows = sorted(group["rows"], key=lambda r: (r is not largest, blamed.isdisjoint(r["ranks"]), len(r["ranks"])))
    group["rows"] = sorted(rows[:_MAX_ROWS], key=lambda row: row["ranks"][0])
    group["left_out"] = [rank for row in rows[_MAX_ROWS:] for rank in row["ranks"]]
