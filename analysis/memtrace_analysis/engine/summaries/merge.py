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
class Share:
    """One file of a process on the GPU."""

    events: EventFile
    ordinal: int
    until_ns: int | None  # when the process ends or its events break off, if that is what follows this file


@dataclass(frozen=True)
class Merge:
    shares: tuple[Share, ...]  # by process, and then in order
    end_ns: int

    @property
    def reads(self) -> list[trace_files.TraceFile]:
        return [share.events.file for share in self.shares]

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
        sources = {process: self._changes(process) for process in {s.events.process_id for s in self.shares}}
        pending = {process: next(source, None) for process, source in sources.items()}
        while pending := {process: batch for process, batch in sorted(pending.items()) if batch is not None}:
            horizon, slowest = min((batch["ts_ns"][-1].as_py(), process) for process, batch in pending.items())
            ready = []
            for process, batch in pending.items():
                count = pc.sum(pc.less_equal(batch["ts_ns"], horizon - (process > slowest))).as_py()
                ready.append(batch.slice(0, count))
                pending[process] = batch.slice(count) if count < len(batch) else next(sources[process], None)
            yield pa.Table.from_batches(ready).combine_chunks().sort_by("ts_ns")

    def _changes(self, process_id: int) -> Iterator[pa.RecordBatch]:
        level = pa.array([0], pa.int64())
        for share in (share for share in self.shares if share.events.process_id == process_id):
            for levels in self._levels(share):
                levels = levels.filter(pc.less_equal(levels["ts_ns"], self.end_ns))
                if len(levels):
                    allocated = levels["allocated"]
                    change = pc.subtract(allocated, pa.concat_arrays([level, allocated[:-1]]))
                    level = allocated[-1:]
                    changes = levels.select(["ts_ns", "seq"]).append_column("change", change)
                    yield with_constants(changes, process_id=pa.scalar(process_id, pa.int32()))

    @staticmethod
    def _levels(share: Share) -> Iterator[pa.RecordBatch]:
        for batch in trace_files.read_batches(share.events.file):
            wanted = pc.and_(
                pc.equal(batch["device"], share.ordinal), pc.less_equal(batch["kind"], int(Kind.CHECKPOINT))
            )
            yield batch.select(["ts_ns", "seq", "allocated"]).filter(wanted)
        if share.until_ns is not None:
            yield pa.record_batch({"ts_ns": [share.until_ns], "seq": [0], "allocated": [0]})
