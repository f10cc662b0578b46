"""Ranges of a process's events that can be read alone, since each opens with a checkpoint of its own."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from memtrace_analysis.engine.definitions import load
from memtrace_analysis.engine.session import borrow_session
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.processes import Process
from torch_memtrace import schema
from torch_memtrace.schema import Kind


def _query(name: str, **arguments: Any) -> pa.Table:
    """Run a query that gives event rows."""
    with borrow_session() as session:
        rows = session.table(load(f"exports/excerpts/{name}"), **arguments)
    return rows.select(schema.EVENTS.names).cast(schema.EVENTS)


class EventLog:
    """Finds events by bisection, so that a few ranges of a long run cost only a few files."""

    def __init__(self, process: Process) -> None:
        self._files = process.files.get("events", [])
        self._opening = functools.cache(self._read_opening)
        self._rows = functools.lru_cache(2)(lambda index: trace_files.read_table(self._files[index]))

    @functools.cached_property
    def last_seq(self) -> int:
        filled = (rows for rows in map(self._rows, reversed(range(len(self._files)))) if len(rows))
        return next((int(rows["seq"][-1].as_py()) for rows in filled), 0)

    def seq_at(self, ts_ns: int) -> int | None:
        """The last event at or before a time."""
        index = self._file_holding("ts_ns", ts_ns)
        if index < 0:
            return None
        rows = self._rows(index)
        seq: int | None = pc.max(rows["seq"].filter(pc.less_equal(rows["ts_ns"], ts_ns))).as_py()
        return seq

    def checkpoint(self, seq: int) -> pa.Table | None:
        """The state just after an event, unless that is in a gap."""
        return next(self.excerpts([(seq, seq)]), None)

    def excerpts(self, ranges: Iterable[tuple[int, int]]) -> Iterator[pa.Table]:
        """For each (after, last), and each file in it: the state after one event, then the rows up to another."""
        for after, last in _merged(ranges):
            for index in range(max(self._file_holding("seq", after), 0), self._file_holding("seq", last) + 1):
                rows = self._rows(index)
                if len(rows) and rows["seq"][0].as_py() <= last and after <= rows["seq"][-1].as_py():
                    yield _excerpt(rows, after, last)

    def _file_holding(self, column: str, value: int) -> int:
        return bisect.bisect_right(range(len(self._files)), value, key=lambda i: self._opening(i)[column]) - 1

    def _read_opening(self, index: int) -> dict[str, int]:
        """A file's first row. One that has none counts as opening with the next that has."""
        for file in self._files[index:]:
            for batch in trace_files.read_batches(file):
                return dict(batch[:1].to_pylist()[0])
        return {"seq": 2**63, "ts_ns": 2**63}


def _excerpt(events: pa.Table, after: int, last: int) -> pa.Table:
    rows = events.filter(pc.less_equal(events["seq"], last))
    if events["seq"][0].as_py() < after:
        later = pc.and_(pc.greater(rows["seq"], after), pc.less(rows["kind"], int(Kind.CHECKPOINT)))
        rows = pa.concat_tables([_query("checkpoint", events=rows, seq=after), rows.filter(later)])
    if last < events["seq"][-1].as_py():
        rows = _query("final_labels", events=events, excerpt=rows, last=last)
    return rows


def _merged(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for after, last in sorted(ranges):
        if merged and after <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((after, last))
    return merged
