"""Builds Arrow batches from what the job sent."""

import functools
import struct
from array import array
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyarrow._compute import TakeOptions, call_function  # pyarrow.compute builds hundreds of wrappers on import

from torch_memtrace import schema
from torch_memtrace.writing.codes import ROW, ROW_FIELDS

Row = Sequence[Any]
_TILE_ROWS = 4096  # so that the rows stay in the processor's cache from the first column to the last
_UNCHECKED = TakeOptions(boundscheck=False)
_OFFSETS = {
    name: struct.calcsize("".join(list(ROW_FIELDS.values())[: index + 1])) - struct.calcsize(code)
    for index, (name, code) in enumerate(ROW_FIELDS.items())
}


def batch_from_rows(table: pa.Schema, rows: Sequence[Row]) -> pa.RecordBatch:
    columns = zip(table.types, zip(*rows, strict=True), strict=True)
    return pa.RecordBatch.from_arrays([pa.array(_plain(kind, cells), kind) for kind, cells in columns], schema=table)


def _plain(kind: pa.DataType, cells: Sequence[Any]) -> Sequence[Any]:
    if pa.types.is_string(kind):  # an undecodable path has surrogates
        return [cell and cell.encode(errors="backslashreplace") for cell in cells]
    return [cell if cell is None else bool(cell) for cell in cells] if pa.types.is_boolean(kind) else cells


def batch_from_events(content: memoryview) -> pa.RecordBatch:
    """Turn rows laid out as codes.ROW into STORED_EVENTS."""
    size = _TILE_ROWS * ROW.size
    tiles = [_columns(pa.py_buffer(content[at : at + size])) for at in range(0, len(content), size)]
    columns = [pa.concat_arrays(parts) for parts in zip(*tiles, strict=True)]
    return schema.encode_events(pa.RecordBatch.from_arrays(columns, schema=schema.EVENTS))


def _columns(tile: pa.Buffer) -> list[pa.Array]:
    columns = []
    for name, kind in zip(schema.EVENTS.names, schema.EVENTS.types, strict=True):
        words = pa.Array.from_buffers(kind, tile.size // kind.byte_width, [None, tile])
        positions = _positions(name, kind.byte_width)[: tile.size // ROW.size]
        columns.append(call_function("array_take", [words, positions], _UNCHECKED))
    return columns


@functools.cache
def _positions(name: str, width: int) -> pa.Array:
    positions = array("i", range(_OFFSETS[name] // width, _TILE_ROWS * ROW.size // width, ROW.size // width))
    return pa.Array.from_buffers(pa.int32(), _TILE_ROWS, [None, pa.py_buffer(positions)])
