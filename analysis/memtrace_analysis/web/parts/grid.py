"""Ranks by GPUs, one table for each host."""

from __future__ import annotations

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row

_MAX_LABELLED = 16  # rows or columns; past that, a cell is a small square


def grid(database: Database, most_rows: int) -> Row | None:
    """None for a single process that used only its own GPUs, since the memory breakdown says everything."""
    hosts = database.rows(load("page/grid"), most=most_rows)
    processes = sum(host["processes"] for host in hosts)
    if processes < 2 and not any(host["has_stray"] for host in hosts):
        return None
    for host in hosts:
        host["gpus"] = list(dict.fromkeys(host["gpus"]))  # snapshots each have a GPU of the same name
    return {
        "hosts": [host for host in hosts if host["is_shown"]],
        "left_out": sum(not host["is_shown"] for host in hosts),
        "largest_bytes": max(host["largest_bytes"] or 1 for host in hosts),
        "labelled": max(processes, *(len(host["gpus"]) for host in hosts)) <= _MAX_LABELLED,
    }
