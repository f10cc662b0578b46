"""A connection that can reach only the Arrow data given to it, and creates each name when a query first uses it."""

from __future__ import annotations

import contextlib
import os
import queue
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from memtrace_analysis.engine import syntax
from memtrace_analysis.engine.arrays import with_integer_sums
from memtrace_analysis.engine.definitions import Definition, definitions
from memtrace_analysis.readers import address_space

_MAX_THREADS = 8  # each can hold an event file in memory
_BYTES_PER_THREAD = 900 << 20  # of a limited address space
_BATCH_ROWS = 65_536
_spare: queue.SimpleQueue[Session] = queue.SimpleQueue()
# Before version 2, DuckDB scans through Arrow's engine, which would warn of every buffer that DuckDB itself made.
os.environ.setdefault("ACERO_ALIGNMENT_HANDLING", "ignore")


def cores() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min(available, _MAX_THREADS, (address_space.limit() or 1 << 62) // _BYTES_PER_THREAD), 1)


@dataclass(frozen=True)
class Stream:
    """Rows that DuckDB can scan any number of times without holding them."""

    layout: pa.Schema
    read: Callable[[], pa.RecordBatchReader]

    def __arrow_c_schema__(self) -> Any:
        return self.layout.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.read().__arrow_c_stream__()


class Session:
    """For one thread at a time. A query's argument is the value of its `$name`, or, if a table, its `FROM name`."""

    def __init__(self, threads: int, spill: Path | None = None, memory_limit: str | None = None) -> None:
        config: dict[str, Any] = {
            "allocator_bulk_deallocation_flush_threshold": "16MB",  # or it keeps what a large query has freed
            "allocator_flush_threshold": "16MB",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(spill or ""),
            "threads": threads,
        }
        if memory_limit is None and (most := address_space.limit()):
            memory_limit = f"{most // 3}B"  # beyond which it spills to disk
        self._connection = duckdb.connect(config=config | ({"memory_limit": memory_limit} if memory_limit else {}))
        with contextlib.suppress(duckdb.InvalidInputException):  # in Jupyter without ipywidgets, where it is off anyway
            self._connection.execute("SET enable_progress_bar = false")
        # DuckDB takes every Arrow stream for a single row, and would build its hash tables from the events.
        # For the same reason it would keep millions of rows in memory sooner than scan them twice.
        self._connection.execute(
            "SET disabled_optimizers = 'build_side_probe_side, common_subplan';"
            "SET enable_external_access = false; SET lock_configuration = true"
        )
        self._created: set[str] = set()
        self._has_small_results = True

    def table(self, sql: str, /, **arguments: Any) -> pa.Table:
        with self._prepared(syntax.mentions(sql), arguments) as values:
            if not self._has_small_results:
                return with_integer_sums(self._connection.sql(sql, params=values).to_arrow_table())
            # This binds the query once and not twice, which matters more than the copy. A caller may reset the filters.
            warnings.filterwarnings("ignore", "Arrow output on a DB-API result", module=__name__)
            return with_integer_sums(self._connection.execute(sql, values).to_arrow_table())

    def rows(self, sql: str, /, **arguments: Any) -> list[dict[str, Any]]:
        return list(self.table(sql, **arguments).to_pylist())

    def batches(self, sql: str, /, **arguments: Any) -> Iterator[pa.RecordBatch]:
        """Gives at least one batch. Read them all before running the next query."""
        with (
            self._prepared(syntax.mentions(sql), arguments) as values,
            self._connection.sql(sql, params=values).to_arrow_reader(_BATCH_ROWS) as reader,
        ):
            yield with_integer_sums(next(reader, pa.RecordBatch.from_pylist([], reader.schema)))
            yield from map(with_integer_sums, reader)

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def _prepared(self, mentions: syntax.Mentions, arguments: Mapping[str, Any]) -> Iterator[dict[str, Any] | None]:
        """Create all that a query names, and give the parameters that it uses. DuckDB refuses unused ones."""
        names, parameters = mentions
        given = [name for name in names if isinstance(arguments.get(name), pa.Table)]
        self._ensure_exist(name for name in names if name not in given)
        with contextlib.ExitStack() as registered:
            for name in given:
                self._register(name, arguments[name])
                registered.callback(self._connection.unregister, name)
            yield {name: arguments[name] for name in parameters if name in arguments} or None

    def _ensure_exist(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._created:
                self._provide(name)
                self._created.add(name)

    def _provide(self, name: str) -> None:
        """A name that is not ours is left to DuckDB."""
        if name in definitions():
            self._create(definitions()[name])

    def _create(self, definition: Definition) -> None:
        self._ensure_exist(syntax.mentions(definition.select).names)
        self._connection.execute(definition.text)

    def _register(self, name: str, rows: pa.Table | Stream) -> None:
        """A table is made a stream, or DuckDB would filter it through the slower pyarrow.dataset."""
        self._connection.register(name, rows if isinstance(rows, Stream) else Stream(rows.schema, rows.to_reader))


@contextlib.contextmanager
def borrow_session() -> Iterator[Session]:
    """A session with a single thread and no run. They are reused, because opening one costs as much as a small task."""
    try:
        session = _spare.get_nowait()
    except queue.Empty:
        session = Session(threads=1)
    yield session
    _spare.put(session)
