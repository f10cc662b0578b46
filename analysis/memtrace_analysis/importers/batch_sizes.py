"""Find how large an Arrow stream's batches become, without decompressing them.

zstd can expand 30,000 times, and Arrow allocates whatever a buffer declares. pyarrow does not show a
message's buffers, so they are read here from its flatbuffer (Message.fbs in the Arrow format).
"""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

_MESSAGE_HEADER = 2
_BATCH_LENGTH, _BATCH_BUFFERS, _BATCH_COMPRESSION = 0, 2, 3


def declared_sizes(path: Path, row_bytes: int) -> Iterator[int]:
    """Each batch's bytes, at least `row_bytes` a row. It stops quietly at damage, which the run reader reports."""
    with pa.memory_map(str(path)) as source, contextlib.suppress(pa.ArrowException, OSError, struct.error):
        for message in pa.ipc.MessageReader.open_stream(source):
            if message.type == "record batch":
                yield _batch_size(message.metadata.to_pybytes(), message.body, row_bytes)
            elif message.type != "schema":
                yield 1 << 62  # a dictionary, which no trace file has


def _batch_size(metadata: bytes, body: pa.Buffer, row_bytes: int) -> int:
    def follow(position: int) -> int:
        return position + int(struct.unpack_from("<I", metadata, position)[0])

    def field(table: int, index: int) -> int:
        """The position of a table's field, or 0 if it is absent."""
        vtable = table - struct.unpack_from("<i", metadata, table)[0]
        if 4 + 2 * index >= struct.unpack_from("<H", metadata, vtable)[0]:
            return 0
        offset: int = struct.unpack_from("<H", metadata, vtable + 4 + 2 * index)[0]
        return table + offset if offset else 0

    batch = follow(field(follow(0), _MESSAGE_HEADER))
    length = field(batch, _BATCH_LENGTH)
    size: int = max(struct.unpack_from("<q", metadata, length)[0] if length else 0, 0)  # absent columns cost by the row
    least = size * row_bytes
    if not field(batch, _BATCH_COMPRESSION) or not field(batch, _BATCH_BUFFERS):
        return max(size + len(body or b""), least)
    buffers = follow(field(batch, _BATCH_BUFFERS))
    for index in range(struct.unpack_from("<I", metadata, buffers)[0]):
        offset, stored = struct.unpack_from("<qq", metadata, buffers + 4 + 16 * index)
        if stored >= 8:
            size += max(struct.unpack_from("<q", body, offset)[0], stored)
    return max(size, least)
