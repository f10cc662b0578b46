"""Builds Arrow batches from what the job sent."""

import functools
import struct
from array import array
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyarrow._compute import TakeOptions, call_function  # pyarrow.compute builds hundreds of wrappers on import

from torch_memtrace import schema
from torch_memtrace.common.codes import ROW, ROW_FIELDS

Row = Sequence[Any]
TILE_ROWS = 1 << 15  # smaller tiles would fit a nearer cache, but their calls cost more than that saves
_UNCHECKED = TakeOptions(boundscheck=False)
_OFFSETS = {
    name: struct.calcsize("".join(list(ROW_FIELDS.values())[: index + 1])) - struct.calcsize(code)
    for index, (name, code) in enumerate(ROW_FIELDS.items())
}
_FIELDS = [(field.type, field.type.byte_width, _OFFSETS[field.name]) for field in schema.EVENTS]
_WIDTHS = {width for _, width, _ in _FIELDS}


def batch_from_rows(table: pa.Schema, rows: Sequence[Row]) -> pa.RecordBatch:
    columns = zip(table.types, zip(*rows, strict=True), strict=True)
    return pa.RecordBatch.from_arrays([pa.array(_plain(kind, cells), kind) for kind, cells in columns], schema=table)


def _plain(kind: pa.DataType, cells: Sequence[Any]) -> Sequence[Any]:
    if pa.types.is_string(kind):  # an undecodable path has surrogates
        return [cell and cell.encode(errors="backslashreplace") for cell in cells]
    return [cell if cell is None else bool(cell) for cell in cells] if pa.types.is_boolean(kind) else cells


def batch_from_events(content: memoryview) -> pa.RecordBatch:
    """Turn rows laid out as codes.ROW into STORED_EVENTS."""
    size = TILE_ROWS * ROW.size
    tiles = [_columns(pa.py_buffer(content[at : at + size])) for at in range(0, len(content), size)]
    columns = tiles[0] if len(tiles) == 1 else [pa.concat_arrays(parts) for parts in zip(*tiles, strict=True)]
    return schema.encode_events(pa.RecordBatch.from_arrays(columns, schema=schema.EVENTS))


def _columns(tile: pa.Buffer) -> list[pa.Array]:
    positions = {width: _positions(width)[: tile.size // ROW.size] for width in _WIDTHS}
    columns = []
    for kind, width, offset in _FIELDS:
        words = pa.Array.from_buffers(kind, (tile.size - offset) // width, [None, tile], offset=offset // width)
        columns.append(call_function("array_take", [words, positions[width]], _UNCHECKED))
    return columns


@functools.cache
def _positions(width: int) -> pa.Array:
    """Where each row begins, in words of that width."""
    positions = array("i", range(0, TILE_ROWS * ROW.size // width, ROW.size // width))
    return pa.Array.from_buffers(pa.int32(), TILE_ROWS, [None, pa.py_buffer(positions)])
