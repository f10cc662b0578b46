"""Builds Arrow batches from raw buffers. `pyarrow.array` would import pandas into the job."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from torch_memtrace import schema

Row = Sequence[Any]
_TYPE_CODES = {pa.int8(): "b", pa.int32(): "i", pa.int64(): "q"}


def batch_from_rows(table: pa.Schema, rows: Sequence[Row]) -> tuple[pa.RecordBatch, int]:
    """The batch, and its schema.checksum."""
    columns = list(zip(*rows, strict=True))
    built = [_column(kind, values, columns[0]) for kind, values in zip(table.types, columns, strict=True)]
    batch = pa.RecordBatch.from_arrays([column for column, _ in built], schema=table)
    return batch, sum(total for _, total in built) % 2**64


def batch_from_probe(rows: int, memory: memoryview) -> pa.RecordBatch:
    """View the probe's columns, which lie end to end, each padded to 8 bytes."""
    buffer = pa.py_buffer(memory)
    columns, offset = [], 0
    for kind in schema.STORED_EVENTS.types:
        size = (rows * kind.bit_width + 63) // 64 * 8
        columns.append(pa.Array.from_buffers(kind, rows, [None, buffer.slice(offset, size)], null_count=0))
        offset += size
    return pa.RecordBatch.from_arrays(columns, schema=schema.STORED_EVENTS)


def _bits(flags: Iterable[Any], count: int) -> pa.Buffer:
    digits = "".join("1" if flag else "0" for flag in flags)
    return pa.py_buffer(int(digits[::-1] or "0", 2).to_bytes((count + 7) // 8, "little"))


def _offsets(items: Iterable[Sequence[Any]]) -> pa.Buffer:
    return pa.py_buffer(array("i", accumulate(map(len, items), initial=0)))


def _length_sum(items: Iterable[Sequence[Any]], keys: Iterable[int | None]) -> int:
    return sum(size * (size + key) for size, key in zip(map(len, items), keys, strict=True) if key is not None)


def _column(kind: pa.DataType, values: Sequence[Any], keys: Sequence[int | None] = ()) -> tuple[pa.Array, int]:
    count, nulls = len(values), values.count(None)
    validity = _bits((value is not None for value in values), count) if nulls else None
    children = None
    if pa.types.is_string(kind):
        texts = [value.encode(errors="backslashreplace") if value else b"" for value in values]
        joined = b"".join(texts)
        buffers, total = [_offsets(texts), pa.py_buffer(joined)], _length_sum(texts, keys) + sum(joined)
    elif pa.types.is_list(kind):
        lists = [value or () for value in values]
        items, total = _column(kind.value_type, list(chain.from_iterable(lists)))
        buffers, total, children = [_offsets(lists)], total + _length_sum(lists, keys), [items]
    elif pa.types.is_boolean(kind):
        buffers, total = [_bits(values, count)], sum(map(bool, values))
    else:
        numbers = array(_TYPE_CODES[kind], [value or 0 for value in values] if nulls else values)
        buffers, total = [pa.py_buffer(numbers)], sum(numbers)
    return pa.Array.from_buffers(kind, count, [validity, *buffers], nulls, children=children), total + nulls
