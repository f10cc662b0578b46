"""DuckDB connections that can reach nothing but the Arrow data given to them."""

from __future__ import annotations

import contextlib
import os
import queue
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

_MOST_THREADS = 8  # each can hold an event file in memory
_spare: queue.SimpleQueue[duckdb.DuckDBPyConnection] = queue.SimpleQueue()
# Before version 2, DuckDB scans through Arrow's engine, which would warn of every buffer that DuckDB itself made.
os.environ.setdefault("ACERO_ALIGNMENT_HANDLING", "ignore")


def cores() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(available, _MOST_THREADS)


def connect(threads: int, spill: Path | None = None, memory_limit: str | None = None) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": str(spill or ""),
        "threads": threads,
    }
    if memory_limit:
        config["memory_limit"] = memory_limit
    connection = duckdb.connect(config=config)
    # DuckDB takes every Arrow stream for a single row, and would build its hash tables from the events.
    connection.execute(
        "SET disabled_optimizers = 'build_side_probe_side'; SET enable_progress_bar = false;"
        "SET enable_external_access = false; SET lock_configuration = true"
    )
    return connection


@dataclass(frozen=True)
class Stream:
    """Rows that DuckDB can scan any number of times without holding them."""

    layout: pa.Schema
    batches: Callable[[], Iterator[pa.RecordBatch]]

    def __arrow_c_schema__(self) -> Any:
        return self.layout.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return pa.RecordBatchReader.from_batches(self.layout, self.batches()).__arrow_c_stream__()


@dataclass(frozen=True)
class Held:
    """A table, hidden from DuckDB, which would otherwise filter it through the slower pyarrow.dataset."""

    rows: pa.Table

    def __arrow_c_schema__(self) -> Any:
        return self.rows.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.rows.__arrow_c_stream__()


@contextlib.contextmanager
def borrow_connection() -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection with one thread, which the borrower leaves empty. A new one costs as much as a small task."""
    try:
        connection = _spare.get_nowait()
    except queue.Empty:
        connection = connect(threads=1)
    yield connection
    _spare.put(connection)
