"""What the peaks hold and do not need."""

from __future__ import annotations

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row

_MAX_ROWS = 12


def largest(database: Database) -> list[Row]:
    if not any("block_usage" in process.files for process in database.run.processes):
        return []
    return database.rows(load("page/waste"), most=_MAX_ROWS)
