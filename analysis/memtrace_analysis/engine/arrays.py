"""A few operations on Arrow data. They avoid pyarrow.compute, which is slow to import."""

from __future__ import annotations

import functools
import sys
from typing import TypeVar

import pyarrow as pa
from pyarrow._compute import CastOptions, SetLookupOptions, call_function

from torch_memtrace.common.arrow import compute

_Rows = TypeVar("_Rows", pa.Table, pa.RecordBatch)
_USUAL_ROWS = 1 << 16


def with_integer_sums(rows: _Rows) -> _Rows:
    """DuckDB's sums of integers arrive as decimals."""
    for index, field in enumerate(rows.schema):
        if field.type == pa.decimal128(38, 0):
            try:
                integers = call_function("cast", [rows.column(index)], CastOptions.safe(pa.int64()))
            except pa.ArrowInvalid:  # it really is that large
                continue
            rows = rows.set_column(index, field.name, integers)
    return rows


def with_constants(batch: pa.RecordBatch, **constants: pa.Scalar) -> pa.RecordBatch:
    """`batch` with constant columns added in front."""
    columns = [_repeat(value, len(batch)) for value in constants.values()]
    return pa.RecordBatch.from_arrays([*columns, *batch.columns], names=[*constants, *batch.schema.names])


def rows_of_processes(rows: pa.Table, process_ids: list[int]) -> pa.Table:
    wanted = call_function("is_in", [rows["process_id"]], SetLookupOptions(pa.array(process_ids, pa.int32())))
    return compute("filter", rows, wanted).combine_chunks()


def integers(column: pa.Array) -> memoryview:
    """A column of int8 or int64 with no nulls, as a sequence that Python can search."""
    width = column.type.byte_width
    content = memoryview(column.buffers()[1]).cast("B")[column.offset * width :][: len(column) * width]
    return content.cast("b") if width == 1 else content.cast("q")


def _repeat(value: pa.Scalar, count: int) -> pa.Array:
    if 1024 < count <= _USUAL_ROWS:  # the batches of a large file share one buffer
        return _long_column(value.as_py(), value.type).slice(0, count)
    return pa.repeat(value, count)


@functools.lru_cache(maxsize=32)
def _long_column(value: int, kind: pa.DataType) -> pa.Array:
    content = value.to_bytes(kind.byte_width, sys.byteorder) * _USUAL_ROWS  # quicker than pa.repeat
    return pa.Array.from_buffers(kind, _USUAL_ROWS, [None, pa.py_buffer(content)])
