"""The checksum that a batch carries in trace format 1."""

from typing import Any

import pyarrow as pa

from torch_memtrace.common.arrow import compute

CHECKSUM_KEY = b"memtrace.sum"  # in the batch's custom metadata, as decimal text


def checksum(rows: pa.RecordBatch | pa.Table) -> int:
    """Sum the integers, text bytes, lengths and nulls of `rows`, modulo 2**64.

    A table's sum is that of its batches. A length n counts as n * (n + the row's first value), since a damaged offset
    moves bytes between rows and keeps the total.
    """
    return sum(_column_sum(column) + _length_sum(column, rows.column(0)) for column in rows.columns) % 2**64


def _length_sum(column: Any, keys: Any) -> int:
    is_list = pa.types.is_list(column.type)
    if not is_list and not pa.types.is_string(column.type):
        return 0
    lengths = compute("list_value_length" if is_list else "binary_length", column)
    lengths = compute("add", lengths, pa.scalar(0, pa.int64()))  # a cast, without pyarrow.compute
    return _sum(compute("multiply", lengths, compute("add", lengths, keys)))


def _column_sum(column: Any) -> int:
    if isinstance(column, pa.ChunkedArray) and not pa.types.is_integer(column.type):
        column = column.combine_chunks()
    total: int = column.null_count
    if pa.types.is_list(column.type):
        return total + _column_sum(compute("list_flatten", column))
    if pa.types.is_string(column.type):
        if len(column) == 0 or column.buffers()[2] is None:
            return total
        _, offsets, text = column.buffers()
        bounds = memoryview(offsets).cast("B")[: 4 * (column.offset + len(column) + 1)].cast("i")
        size: int = bounds[-1] - bounds[column.offset]
        as_bytes = pa.Array.from_buffers(pa.uint8(), size, [None, text], offset=bounds[column.offset])
        return total + _sum(as_bytes)
    return total + _sum(column)


def _sum(column: Any) -> int:
    return int(compute("sum", column).as_py() or 0)
