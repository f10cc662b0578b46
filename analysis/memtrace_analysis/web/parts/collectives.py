"""The last collectives of each process group, with the ranks that the findings blame."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings import Finding
from memtrace_analysis.findings.mismatch import Mismatch, name_group
from memtrace_analysis.result import Row
from memtrace_analysis.text import words

_MAX_TABLES = 6
_MAX_ROWS = 32
_REPORTED = pa.schema(
    dict.fromkeys(("finding", "process_id", "call_id", "seq"), pa.int64())
    | {"group_name": pa.string(), "is_about_order": pa.bool_(), "is_blamed": pa.bool_()}
)


def last_calls(database: Database, findings: Sequence[Finding]) -> Row | None:
    """The `tables` to show, how many are `left_out`, and whether the job is `stuck` in a collective."""
    mismatches = [finding for finding in findings if finding.kind == "collective_mismatch"]
    # A thinned bundle stores its findings without their calls.
    stored = [rank for finding in mismatches if not isinstance(finding, Mismatch) for rank in finding.ranks]
    tables = database.rows(load("page/collectives"), reported=_reported(database, mismatches), always_blamed=stored)
    if not tables:
        return None
    # In a job that is running, or that ended well, a call with no end is no sign of trouble.
    failed_states = {"killed", "exception"}
    if any(finding.severity == "error" for finding in mismatches):
        failed_states.add("running")
    for table in tables:
        calls = [(row, call) for row in table["rows"] for call in row["calls"]]
        for row, call in calls:
            call["waits"] = call["outcome"] is None and row["sees_ends"] and row["exit_state"] in failed_states
            call["group"] = name_group(call) if len(table["groups"]) > 1 else None
        table["waits"] = any(call["waits"] for _, call in calls)
        table["places"] = sorted({table["focus"], *(call["place"] for _, call in calls)})
        table["name"] = words.listed(name_group(group) for group in table["groups"] if group["group_name"])
        table["has_dtypes"] = len({call["dtype"] for _, call in calls if call["is_reported"]} - {None}) > 1
        _limit_rows(table)
    tables.sort(key=lambda table: (not table["is_reported"], not table["waits"], table["in_order"]))
    is_stuck = bool(mismatches) or any(table["waits"] for table in tables)
    return {"tables": tables[:_MAX_TABLES], "left_out": len(tables[_MAX_TABLES:]), "stuck": is_stuck}


def _reported(database: Database, findings: list[Finding]) -> pa.Table:
    ranks = {process.process_id: process.rank for process in database.run.processes}
    rows = [
        call._asdict()
        | {"finding": index, "is_about_order": each.is_about_order, "is_blamed": ranks[call.process_id] in each.ranks}
        for index, each in enumerate(findings)
        if isinstance(each, Mismatch)
        for call in each.calls
    ]
    return pa.Table.from_pylist(rows, _REPORTED)


def _limit_rows(table: Row) -> None:
    """The majority shows what is usual, and the smallest sets of ranks what is not."""
    largest = max(table["rows"], key=lambda row: (row["is_reported"], not row["is_blamed"], len(row["ranks"])))
    rows = sorted(
        table["rows"], key=lambda r: (r is not largest, not r["is_blamed"], not r["is_reported"], len(r["ranks"]))
    )
    table["rows"] = sorted(rows[:_MAX_ROWS], key=lambda row: row["ranks"][0])
    table["left_out"] = [rank for row in rows[_MAX_ROWS:] for rank in row["ranks"]]
