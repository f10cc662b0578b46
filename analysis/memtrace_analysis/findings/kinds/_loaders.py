"""The DataLoaders that a process ran with workers."""

from __future__ import annotations

from memtrace_analysis.findings import Case, Row


def busiest_loader(case: Case, process_id: int) -> Row | None:
    return next(iter(case.evidence("host_growth", "busiest_loader", process_id=process_id).rows), None)
