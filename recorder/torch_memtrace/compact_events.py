"""The layout in which the probe stores events, and its decoding. probe/src/events.cpp encodes it.

A step repeats the one before it, so an event is stored as its time and the number of a *pattern*, which holds the rest
as differences. A file's patterns are numbered from 0 in the order of the lists in its column `patterns`, and none is
used in a row before the one that lists it. Every running sum begins at 0 in each file.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow._compute import CumulativeOptions, TakeOptions, call_function

from torch_memtrace import schema
from torch_memtrace.common.arrow import compute
from torch_memtrace.common.codes import Kind

_AS_STORED = ("kind", "device", "site_id", "stream", "pool", "thread", "category", "owner_id", "freed_in")
_OF_BLOCK = ("bytes", "requested_bytes", "address")
PATTERN = pa.struct(
    {name: schema.EVENTS.field(name).type for name in (*_AS_STORED, *_OF_BLOCK)}
    | {
        "back": pa.int32(),  # the rows back to the block's allocation, whose pattern has its sizes and address; or 0
        "age_seq": pa.int64(),  # that row's seq, ts_ns and step, less those of the allocation, which may be older
        "age_ns": pa.int64(),
        "age_steps": pa.int32(),
        "extra_seq": pa.int64(),  # seq rises by 1 and this
        "extra_ns": pa.int64(),  # ts_ns rises by the ticks and this
        "extra_step": pa.int32(),
        "extra_allocated": pa.int64(),  # the device's total changes by this, and by a block that comes or goes
        "extra_reserved": pa.int64(),
    }
)
COMPACT_EVENTS = pa.schema(
    {
        "jump": pa.int32(),  # the pattern's number, less the previous row's (at first -1), less 1
        "ticks_high": pa.uint16(),  # of 65,536 ns since the previous row
        "ticks_low": pa.uint8(),  # of 256 ns
        "patterns": pa.list_(PATTERN),
    },
    metadata=schema.EVENTS.metadata,
)

_BATCH_ROWS = 1 << 16
_UNCHECKED = TakeOptions(boundscheck=False)


def decode(stored: pa.Table) -> Iterator[pa.RecordBatch]:
    """Turn a file's rows, from its first on, into schema.EVENTS. Raises ValueError if they refer to what is not there."""
    if not len(stored):
        return
    listed = compute("list_flatten", stored["patterns"]).combine_chunks()
    patterns = dict(zip(listed.type.names, listed.flatten(), strict=True))
    numbers = _running_sum(_add(stored["jump"].combine_chunks(), 1), -1)
    _require_within(numbers, len(listed))
    by_row = _Columns(patterns, numbers)
    ticks = _add(_times(stored["ticks_high"], 256), stored["ticks_low"]).combine_chunks()
    times = _running_sum(by_row.added_to(_times(ticks, 256), "extra_ns"))
    steps = _running_sum(by_row["extra_step"])
    del stored, ticks, by_row

    kinds = patterns["kind"]
    is_free = compute("or", _equal(kinds, Kind.FREE), _equal(kinds, Kind.FREE_DEFERRED))
    patterns["sign"] = compute("if_else", _equal(kinds, Kind.ALLOC), 1, compute("if_else", is_free, -1, 0))
    patterns["age_seq"] = _add(patterns["age_seq"], patterns["back"])
    positions = _running_sum(pa.repeat(pa.scalar(1, pa.int32()), min(len(numbers), _BATCH_ROWS)), -1)
    seq, allocated, reserved = 0, Counter[int](), Counter[int]()
    for start in range(0, len(numbers), _BATCH_ROWS):
        own = _Columns(patterns, numbers.slice(start, _BATCH_ROWS))
        count = len(own.numbers)
        origins = compute("subtract", _add(positions[:count], start), own["back"])
        _require_within(origins, len(numbers))
        of_block = _Columns(patterns, _take(numbers, origins))
        rows = {name: own[name] for name in _AS_STORED} | {name: of_block[name] for name in _OF_BLOCK}
        rows["seq"] = _running_sum(_add(own["extra_seq"], 1), seq)
        rows["ts_ns"], rows["step"] = times.slice(start, count), steps.slice(start, count)
        rows["allocation_id"] = compute("subtract", rows["seq"], own["age_seq"])
        rows["allocated_ns"] = compute("subtract", _take(times, origins), own["age_ns"])
        rows["allocated_step"] = compute("subtract", _take(steps, origins), own["age_steps"])
        changes = own.added_to(compute("multiply", own["sign"], rows["bytes"]), "extra_allocated")
        is_on = {device: _equal(rows["device"], device) for device in compute("unique", rows["device"]).to_pylist()}
        rows["allocated"] = _sum_by_device(changes, is_on, allocated)
        rows["reserved"] = _sum_by_device(own["extra_reserved"], is_on, reserved)
        seq = rows["seq"][-1].as_py()
        yield pa.RecordBatch.from_arrays([rows[name] for name in schema.EVENTS.names], schema=schema.EVENTS)


class _Columns:
    """The fields of the patterns with these numbers."""

    def __init__(self, patterns: dict[str, pa.Array], numbers: pa.Array) -> None:
        self._patterns, self.numbers = patterns, numbers

    def __getitem__(self, name: str) -> pa.Array:
        return _take(self._patterns[name], self.numbers)

    def added_to(self, values: pa.Array, name: str) -> pa.Array:
        return _add(values, self[name])


def _sum_by_device(changes: pa.Array, is_on: dict[int, pa.Array], totals: Counter[int]) -> pa.Array:
    """Each row's running total on its own device, from `totals` on, which are updated."""
    result = None
    for device, mask in is_on.items():
        sums = _running_sum(changes if len(is_on) == 1 else compute("if_else", mask, changes, 0), totals[device])
        totals[device] = sums[-1].as_py()
        result = sums if result is None else compute("if_else", mask, sums, result)
    return result


def _require_within(indexes: pa.Array, length: int) -> None:
    bounds = compute("min_max", indexes).as_py()
    if indexes.null_count or bounds["min"] < 0 or bounds["max"] >= length:
        raise ValueError("an event refers to a pattern or a row that is not in the file")


def _take(values: pa.Array, indexes: pa.Array) -> pa.Array:
    return call_function("array_take", [values, indexes], _UNCHECKED)


def _running_sum(values: pa.Array, start: int = 0) -> pa.Array:
    return call_function("cumulative_sum", [values], CumulativeOptions(pa.scalar(start, values.type)))


def _add(values: Any, other: Any) -> Any:
    return compute("add", values, pa.scalar(other, values.type) if isinstance(other, int) else other)


def _times(values: Any, factor: int) -> Any:
    return compute("multiply", values, pa.scalar(factor, pa.int64()))


def _equal(values: pa.Array, number: int) -> pa.Array:
    return compute("equal", values, pa.scalar(int(number), values.type))
