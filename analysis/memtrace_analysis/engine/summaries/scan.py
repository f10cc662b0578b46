"""Load a few event files and run queries over them."""

from __future__ import annotations

import bisect
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine import arrays, cache
from memtrace_analysis.engine.cache import Tables
from memtrace_analysis.engine.definitions import definitions
from memtrace_analysis.engine.session import Session, borrow_session
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.trace_files import TraceFile
from torch_memtrace import schema

_ID = {"file_id": pa.int64(), "process_id": pa.int32()}
_ROWS = pa.schema([*_ID.items(), *schema.EVENTS])
_EXTENTS = pa.schema(
    _ID
    | {"source": pa.string(), "name": pa.string(), "problem": pa.string()}
    | dict.fromkeys(("first_seq", "last_seq", "first_ns", "last_ns"), pa.int64())
)
_LEVELS = pa.schema(
    [*_ID.items(), *(schema.EVENTS.field(n) for n in ("device", "ts_ns", "seq", "allocated", "reserved"))]
)


@dataclass(frozen=True)
class EventFile:
    file_id: int
    process_id: int
    file: TraceFile
    # When NVML was read on the process's host. These come and go in a live run, so they are left out of keys.
    sample_times: Sequence[int] = field(default=(), repr=False)


@dataclass(frozen=True)
class Scan:
    """The queries see `rows`, the inputs, and this task's part of any summary."""

    queries: dict[str, str]  # by the name of the result
    files: tuple[EventFile, ...]
    inputs: Tables

    @property
    def reads(self) -> list[TraceFile]:
        return [each.file for each in self.files]

    def key(self) -> str:
        inputs = {name: hashlib.sha256(cache.serialize(rows)).hexdigest() for name, rows in self.inputs.items()}
        return cache.digest(self.queries, self.files, inputs)

    def __call__(self) -> Tables:
        batches, extents, levels = [], [], []
        for each in self.files:
            rows, problem = _load(each)
            batches += rows
            extents.append(_extent(each, rows, problem))
            levels += [level for batch in rows for level in _levels_before(batch, each.sample_times)]
        results = {
            "_summary_extents": pa.Table.from_pylist(extents, _EXTENTS),
            "_summary_sampled_levels": pa.Table.from_batches(levels, _LEVELS).combine_chunks(),
        }
        # One thread, so that arg_max keeps the first of equal rows.
        with borrow_session() as session:
            tables = {"rows": pa.Table.from_batches(batches, _ROWS), **results, **self.inputs}
            return results | {name: _compute(session, name, query, tables) for name, query in self.queries.items()}


def _compute(session: Session, name: str, query: str, tables: Tables) -> pa.Table:
    """Add `name` to `tables`, after the tables that it reads."""
    if name not in tables:
        for step in filter(None, map(definitions().get, session.names_in(query))):
            if step.kind == "TABLE":
                _compute(session, step.name, step.select, tables)
        tables[name] = session.table(query, **tables)
    return tables[name]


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


def _levels_before(batch: pa.RecordBatch, times: Sequence[int]) -> list[pa.RecordBatch]:
    """Each GPU's last row in `batch`, and its last at or before each of `times`. SQL would sort all the rows."""
    if not times:
        return []
    devices, kinds, clock = (arrays.integers(batch[name]) for name in ("device", "kind", "ts_ns"))
    within = times[bisect.bisect_left(times, clock[0]) : bisect.bisect_left(times, clock[-1])]
    ends = [*(bisect.bisect_right(clock, time) for time in within), len(batch)]
    ordinals, picked = bytes(devices), set()
    for ordinal in arrays.call("unique", batch["device"]).to_pylist():
        start = 0
        for end in ends if ordinal >= 0 else ():
            index = ordinals.rfind(ordinal, start, end)
            while index >= 0 and kinds[index] > schema.Kind.CHECKPOINT:  # these rows carry no totals
                index = ordinals.rfind(ordinal, start, index)
            picked.add(index)
            start = end
    return [arrays.call("take", batch.select(_LEVELS.names), pa.array(sorted(picked - {-1}), pa.int64()))]
