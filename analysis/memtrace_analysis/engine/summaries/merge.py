"""Find when the allocations of several processes on one GPU peak together.

Sorting all their events in SQL would need memory in proportion to the run. Each process's events are
already in order, so this merges them a batch at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from memtrace_analysis.engine import cache
from memtrace_analysis.engine.arrays import with_constants
from memtrace_analysis.engine.cache import Tables
from memtrace_analysis.engine.summaries.scan import EventFile
from memtrace_analysis.readers import trace_files
from torch_memtrace.schema import Kind

_CHANGES = pa.schema({"process_id": pa.int32(), "ts_ns": pa.int64(), "seq": pa.int64(), "change": pa.int64()})
_PEAK = pa.schema([*list(_CHANGES)[:3], ("allocated_bytes", pa.int64())])


@dataclass(frozen=True)
class GpuFile:
    """One event file of a process that uses the GPU."""

    events: EventFile
    ordinal: int  # the process's own number for the GPU
    until_ns: int | None  # if the process's end or a gap in its events follows this file, its time


@dataclass(frozen=True)
class Merge:
    files: tuple[GpuFile, ...]  # by process, and then in order
    end_ns: int

    @property
    def reads(self) -> list[trace_files.TraceFile]:
        return [each.events.file for each in self.files]

    def key(self) -> str:
        return cache.digest(self)

    def __call__(self) -> Tables:
        total, best = 0, {"allocated_bytes": -1}
        for changes in self._in_order():
            totals = pc.cumulative_sum(changes["change"], start=total)
            total, highest = totals[-1].as_py(), pc.max(totals).as_py()
            if highest > best["allocated_bytes"]:
                (row,) = changes.slice(pc.index(totals, highest).as_py(), 1).to_pylist()
                best = row | {"allocated_bytes": highest}
        return {"peak": pa.Table.from_pylist([best], _PEAK)}

    def _in_order(self) -> Iterator[pa.Table]:
        """Changes by time, process and seq, which is the order that the views assume too."""
        sources = {process: self._changes(process) for process in {f.events.process_id for f in self.files}}
        pending = {process: next(source, None) for process, source in sources.items()}
        while pending := {process: batch for process, batch in sorted(pending.items()) if batch is not None}:
            safe_ns, slowest = min((batch["ts_ns"][-1].as_py(), process) for process, batch in pending.items())
            ready = []
            for process, batch in pending.items():
                until_ns = safe_ns - 1 if process > slowest else safe_ns
                count = pc.sum(pc.less_equal(batch["ts_ns"], until_ns)).as_py()
                ready.append(batch.slice(0, count))
                pending[process] = batch.slice(count) if count < len(batch) else next(sources[process], None)
            yield pa.Table.from_batches(ready).combine_chunks().sort_by("ts_ns")

    def _changes(self, process_id: int) -> Iterator[pa.RecordBatch]:
        previous = pa.array([0], pa.int64())
        for file in (each for each in self.files if each.events.process_id == process_id):
            for totals in self._totals(file):
                totals = totals.filter(pc.less_equal(totals["ts_ns"], self.end_ns))
                if len(totals):
                    allocated = totals["allocated"]
                    change = pc.subtract(allocated, pa.concat_arrays([previous, allocated[:-1]]))
                    previous = allocated[-1:]
                    changes = totals.select(["ts_ns", "seq"]).append_column("change", change)
                    yield with_constants(changes, process_id=pa.scalar(process_id, pa.int32()))

    @staticmethod
    def _totals(file: GpuFile) -> Iterator[pa.RecordBatch]:
        for batch in trace_files.read_batches(file.events.file):
            wanted = pc.and_(
                pc.equal(batch["device"], file.ordinal), pc.less_equal(batch["kind"], int(Kind.CHECKPOINT))
            )
            yield batch.select(["ts_ns", "seq", "allocated"]).filter(wanted)
        if file.until_ns is not None:
            yield pa.record_batch({"ts_ns": [file.until_ns], "seq": [0], "allocated": [0]})
