"""The layout in which the probe stores events, and its decoding. probe/src/events.cpp encodes it.

A step repeats the one before it, so an event is stored as its time and the number of a *pattern*, which holds the rest
as differences. A file's patterns are numbered from 0 in the order of the lists in its column `patterns`, and none is
used in a row before the one that lists it. Every running sum begins at 0 in each file.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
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
_MINUS_ONE, _ZERO, _ONE = (pa.scalar(number, pa.int64()) for number in (-1, 0, 1))
_ZEROS = pa.py_buffer(bytes(8 * _BATCH_ROWS))


def decode(stored: pa.Table) -> Iterator[pa.RecordBatch]:
    """Turn a file's rows, from its first on, into schema.EVENTS. Raises ValueError if they refer to what is missing."""
    if not len(stored):
        return
    patterns = _Patterns(compute("list_flatten", stored["patterns"]).combine_chunks())
    numbers = _running_sum(_add(stored["jump"].combine_chunks(), 1), -1)
    _require_within(numbers, patterns.count)
    starts = range(0, len(numbers), _BATCH_ROWS)
    parts = [patterns.of_rows(numbers.slice(start, _BATCH_ROWS)) for start in starts]

    # A row can refer to any earlier one for these.
    time_parts, step_parts = [_zeros(pa.int64(), 1)], [_zeros(pa.int32(), 1)]
    for start, own in zip(starts, parts, strict=True):
        high, low = (stored[name].slice(start, _BATCH_ROWS).combine_chunks() for name in ("ticks_high", "ticks_low"))
        elapsed = own.plus(_add(_times(high, 1 << 16), _times(low, 1 << 8)), "extra_ns")
        time_parts.append(_running_sum(elapsed, time_parts[-1][-1].as_py()))
        step_parts.append(_running_sum(own["extra_step"], step_parts[-1][-1].as_py()))
    times, steps = pa.concat_arrays(time_parts[1:]), pa.concat_arrays(step_parts[1:])
    del stored, time_parts, step_parts

    seq, allocated, reserved = 0, Counter[int](), Counter[int]()
    for start, own in zip(starts, parts, strict=True):
        count, back = len(own.numbers), own["back"]
        origins = compute("subtract", _add(_positions(pa.int32())[:count], start), back)
        _require_within(origins, len(numbers))
        of_block = patterns.of_rows(_take(numbers, origins))
        rows = {name: own[name] for name in _AS_STORED} | {name: of_block[name] for name in _OF_BLOCK}
        rows["seq"] = _add(_positions(pa.int64())[:count], seq + 1)
        if own.has("extra_seq"):
            rows["seq"] = _add(rows["seq"], _running_sum(own["extra_seq"]))
        rows["ts_ns"], rows["step"] = times.slice(start, count), steps.slice(start, count)
        rows["allocation_id"] = compute("subtract", rows["seq"], own["age_in_rows"])
        rows["allocated_ns"] = own.plus(_take(times, origins), "age_ns", "subtract")
        rows["allocated_step"] = own.plus(_take(steps, origins), "age_steps", "subtract")
        changes = own.plus(compute("multiply", own["sign"], rows["bytes"]), "extra_allocated")
        is_on = {device: _equal(rows["device"], device) for device in compute("unique", rows["device"]).to_pylist()}
        rows["allocated"] = _sum_by_device(changes, is_on, allocated)
        rows["reserved"] = _sum_by_device(own["extra_reserved"] if own.has("extra_reserved") else None, is_on, reserved)
        seq = rows["seq"][-1].as_py()
        yield pa.RecordBatch.from_arrays([rows[name] for name in schema.EVENTS.names], schema=schema.EVENTS)


class _Patterns:
    def __init__(self, listed: pa.StructArray) -> None:
        self.count = len(listed)
        self.fields = fields = dict(zip((field.name for field in listed.type), listed.flatten(), strict=True))
        if any(values.null_count for values in fields.values()):
            raise ValueError("a pattern is incomplete")
        is_free = compute("or", _equal(fields["kind"], Kind.FREE), _equal(fields["kind"], Kind.FREE_DEFERRED))
        is_alloc = _equal(fields["kind"], Kind.ALLOC)
        fields["sign"] = compute("if_else", is_alloc, _ONE, compute("if_else", is_free, _MINUS_ONE, _ZERO))
        fields["age_in_rows"] = _add(fields["age_seq"], fields["back"])
        # Many fields are 0 in every pattern from some number on, as after the checkpoint.
        self.last_with = {name: _last_nonzero(values) for name, values in fields.items()}

    def of_rows(self, numbers: pa.Array) -> _Rows:
        return _Rows(self, numbers, compute("min", numbers).as_py())


@dataclass(frozen=True)
class _Rows:
    """The fields of a batch's patterns."""

    patterns: _Patterns
    numbers: pa.Array
    lowest: int

    def has(self, name: str) -> bool:
        """False if it is certainly 0 in all."""
        return self.lowest <= self.patterns.last_with[name]

    def __getitem__(self, name: str) -> pa.Array:
        values = self.patterns.fields[name]
        return _take(values, self.numbers) if self.has(name) else _zeros(values.type, len(self.numbers))

    def plus(self, values: pa.Array, name: str, operation: str = "add") -> pa.Array:
        return compute(operation, values, self[name]) if self.has(name) else values


def _sum_by_device(changes: pa.Array | None, is_on: dict[int, pa.Array], totals: Counter[int]) -> pa.Array:
    """Each row's running total on its own device, from `totals` on, which are updated."""
    result = None
    for device, mask in is_on.items():
        if changes is None:
            sums = _add(_zeros(pa.int64(), len(mask)), totals[device])
        else:
            own = changes if len(is_on) == 1 else compute("if_else", mask, changes, _ZERO)
            sums = _running_sum(own, totals[device])
        totals[device] = sums[-1].as_py()
        result = sums if result is None else compute("if_else", mask, sums, result)
    return result


def _last_nonzero(values: pa.Array) -> int:
    positions = compute("indices_nonzero", values)
    return int(positions[-1].as_py()) if len(positions) else -1


def _zeros(kind: pa.DataType, count: int) -> pa.Array:
    return pa.Array.from_buffers(kind, count, [None, _ZEROS])


@functools.cache
def _positions(kind: pa.DataType) -> pa.Array:
    return _running_sum(_add(_zeros(kind, _BATCH_ROWS), 1), -1)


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
