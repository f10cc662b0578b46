"""Load a few event files and run queries over them."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine import arrays, cache
from memtrace_analysis.engine.cache import Tables
from memtrace_analysis.engine.packed import pack
from memtrace_analysis.engine.session import borrow_session
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.trace_files import TraceFile
from torch_memtrace import schema

_ID = {"file_id": pa.int64(), "process_id": pa.int32()}
ROWS = pa.schema([*_ID.items(), *schema.EVENTS])
_EXTENTS = pa.schema(
    _ID
    | {"source": pa.string(), "name": pa.string(), "problem": pa.string()}
    | dict.fromkeys(("first_seq", "last_seq", "first_ns", "last_ns"), pa.int64())
)


@dataclass(frozen=True)
class EventFile:
    file_id: int
    process_id: int
    file: TraceFile
    # When NVML was read on the process's host. These change while a job runs, so they are left out of cache keys.
    sample_times: Sequence[int] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True)
class Scan:
    """The queries run in order. Each can read `rows` (the events of `files`), the inputs, and the earlier results."""

    queries: dict[str, str]  # by the name of the result
    files: tuple[EventFile, ...]
    inputs: Tables
    intermediate: tuple[str, ...] = ()  # the results that only later queries need

    @property
    def reads(self) -> list[TraceFile]:
        return [each.file for each in self.files]

    def key(self) -> str:
        inputs = {name: hashlib.sha256(pack(rows).content).hexdigest() for name, rows in self.inputs.items()}
        return cache.digest(self.queries, self.files, inputs)

    def __call__(self) -> Tables:
        loaded, extents = {}, []
        for each in self.files:
            loaded[each], problem = _load(each)
            extents.append(_extent(each, loaded[each], problem))
        inputs, results = self.prepare(loaded)
        inputs["rows"] = pa.Table.from_batches([batch for rows in loaded.values() for batch in rows], ROWS)
        results["_summary_extents"] = pa.Table.from_pylist(extents, _EXTENTS)
        with borrow_session() as session:  # it has one thread, so arg_max keeps the first of equal rows
            for name, query in self.queries.items():
                results[name] = session.table(query, **inputs, **results)
        return {name: rows for name, rows in results.items() if name not in self.intermediate}

    def prepare(self, loaded: dict[EventFile, list[pa.RecordBatch]]) -> tuple[Tables, Tables]:
        """The inputs of the queries, and any results that need no query."""
        return dict(self.inputs), {}


def _load(each: EventFile) -> tuple[list[pa.RecordBatch], str | None]:
    problems: list[str] = []
    identity = {name: pa.scalar(getattr(each, name), kind) for name, kind in _ID.items()}
    batches = trace_files.read_batches(each.file, lambda _, problem: problems.append(problem))
    rows = [arrays.with_constants(batch, **identity) for batch in batches]
    return rows, problems[0] if problems else None


def _extent(each: EventFile, rows: list[pa.RecordBatch], problem: str | None) -> dict[str, Any]:
    extent = {"file_id": each.file_id, "process_id": each.process_id, "source": each.file.table}
    extent |= {"name": each.file.path.name, "problem": problem}
    if rows:
        extent |= {"first_seq": rows[0]["seq"][0].as_py(), "first_ns": rows[0]["ts_ns"][0].as_py()}
        extent |= {"last_seq": rows[-1]["seq"][-1].as_py(), "last_ns": rows[-1]["ts_ns"][-1].as_py()}
    return extent
