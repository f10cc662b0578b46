"""Tables as compressed bytes. That is how they are cached, how tasks return them, and how the large ones are held."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from memtrace_analysis.engine.session import Stream

_MAX_PLAIN_BYTES = 8 << 20
_BATCH_ROWS = 32_768
_LEAST_COMPRESSED_ROWS = 1000
_READ = pa.ipc.IpcReadOptions(use_threads=False)


@dataclass(frozen=True)
class Packed:
    content: bytes  # an Arrow stream
    plain_bytes: int

    def read(self) -> pa.RecordBatchReader:
        return pa.ipc.open_stream(self.content, options=_READ)

    def unpack(self) -> pa.Table:
        return self.read().read_all()


def pack(rows: pa.Table) -> Packed:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(
        compression="lz4" if len(rows) > _LEAST_COMPRESSED_ROWS else None, use_threads=False
    )
    with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
        writer.write_table(rows, _BATCH_ROWS)
    return Packed(sink.getvalue().to_pybytes(), rows.get_total_buffer_size())


def pack_batches(batches: Iterable[pa.RecordBatch]) -> list[Packed]:
    """There must be at least one. Small ones are joined."""
    parts, waiting, rows = [], list[pa.RecordBatch](), 0
    for batch in itertools.chain(batches, [None]):
        if batch is None or rows >= _BATCH_ROWS:
            parts.append(pack(pa.Table.from_batches(waiting).combine_chunks()))
            waiting, rows = [], 0
        if batch is not None:
            waiting.append(batch)
            rows += len(batch)
    return parts


def unpack_all(parts: Iterable[Packed]) -> pa.Table:
    return pa.concat_tables(part.unpack() for part in parts)


def held(parts: Sequence[Packed]) -> pa.Table | Stream:
    """Their rows for queries: a table if that is small, and otherwise unpacked batch by batch for each."""
    if sum(part.plain_bytes for part in parts) <= _MAX_PLAIN_BYTES:
        return unpack_all(parts).combine_chunks()
    layout = parts[0].read().schema
    return Stream(layout, lambda: pa.RecordBatchReader.from_batches(layout, (b for part in parts for b in part.read())))
