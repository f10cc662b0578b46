"""Builds Arrow batches from what the job sent."""

import functools
import struct
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
from pyarrow._compute import TakeOptions, call_function  # pyarrow.compute builds hundreds of wrappers on import

from torch_memtrace import compact_events, schema
from torch_memtrace.common import codes
from torch_memtrace.common.arrow import compute

Row = Sequence[Any]
Bytes = bytes | memoryview
_TILE_ROWS = 1 << 16  # smaller tiles would fit a nearer cache, but their calls cost more than that saves
_UNCHECKED = TakeOptions(boundscheck=False)
_LISTS = compact_events.COMPACT_EVENTS.field("patterns").type
_NO_PATTERNS = pa.array([], compact_events.PATTERN)


def batch_from_rows(table: pa.Schema, rows: Sequence[Row]) -> pa.RecordBatch:
    columns = zip(table.types, zip(*rows, strict=True), strict=True)
    return pa.RecordBatch.from_arrays([_column(kind, cells) for kind, cells in columns], schema=table)


def _column(kind: pa.DataType, cells: Sequence[Any]) -> pa.Array:
    if pa.types.is_boolean(kind):
        cells = [cell if cell is None else bool(cell) for cell in cells]
    try:
        return pa.array(cells, kind)
    except UnicodeEncodeError:  # an undecodable path has surrogates
        return pa.array([cell and cell.encode(errors="backslashreplace") for cell in cells], kind)


def batch_from_events(content: Bytes, patterns: Bytes | None = None) -> pa.RecordBatch:
    """Turn rows laid out as codes.ROW into STORED_EVENTS, or those of codes.COMPACT into COMPACT_EVENTS."""
    if patterns is None:
        return schema.encode_events(pa.RecordBatch.from_arrays(_ROWS.columns(content), schema=schema.EVENTS))
    listed = _NO_PATTERNS
    if patterns:
        listed = pa.StructArray.from_arrays(_PATTERNS.columns(patterns), fields=list(compact_events.PATTERN))
    columns = _COMPACT.columns(content)
    ends = array("i", [len(listed)]) * (len(columns[0]) + 1)
    ends[0] = 0  # the first row lists them all
    lists = pa.Array.from_buffers(_LISTS, len(columns[0]), [None, pa.py_buffer(ends)], children=[listed])
    return pa.RecordBatch.from_arrays([*columns, lists], schema=compact_events.COMPACT_EVENTS)


class _Layout:
    """Turns C structs into columns."""

    def __init__(self, row: struct.Struct, formats: dict[str, str], fields: Iterable[pa.Field]) -> None:
        ends = {name: struct.calcsize("".join(list(formats.values())[: at + 1])) for at, name in enumerate(formats)}
        self._size = row.size
        self._fields = [
            (each.type, ends[each.name] // each.type.byte_width - 1) for each in fields if each.name in ends
        ]

    def columns(self, content: Bytes) -> list[pa.Array]:
        size = _TILE_ROWS * self._size
        tiles = [self._tile(pa.py_buffer(memoryview(content)[at : at + size])) for at in range(0, len(content), size)]
        return tiles[0] if len(tiles) == 1 else [pa.concat_arrays(parts) for parts in zip(*tiles, strict=True)]

    def _tile(self, tile: pa.Buffer) -> list[pa.Array]:
        columns = []
        for kind, offset in self._fields:
            words = pa.Array.from_buffers(kind, tile.size // kind.byte_width - offset, [None, tile], offset=offset)
            positions = _multiples(self._size // kind.byte_width).slice(0, tile.size // self._size)
            columns.append(call_function("array_take", [words, positions], _UNCHECKED))
        return columns


@functools.cache
def _multiples(factor: int) -> pa.Array:
    steps = pa.Array.from_buffers(pa.int32(), _TILE_ROWS, [None, pa.py_buffer(array("i", [factor]) * _TILE_ROWS)])
    return compute("subtract", compute("cumulative_sum", steps), steps)


_ROWS = _Layout(codes.ROW, codes.ROW_FIELDS, schema.EVENTS)
_PATTERNS = _Layout(codes.PATTERN, codes.PATTERN_FIELDS, compact_events.PATTERN)
_COMPACT = _Layout(codes.COMPACT, codes.COMPACT_FIELDS, compact_events.COMPACT_EVENTS)
