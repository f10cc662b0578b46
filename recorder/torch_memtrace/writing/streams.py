"""One file of a trace."""

import contextlib
import itertools
import os
from collections.abc import Iterator

import pyarrow as pa

from torch_memtrace import schema, serialization

_READ = pa.ipc.IpcReadOptions(use_threads=False)
_MERGED_ROWS = 1 << 16


class Stream:
    """Unbuffered, so that a reader sees each batch at once, and never given an end marker."""

    def __init__(self, path: str, table: str) -> None:
        self.path, self.table = path, table
        self.size = self.opening_size = self.rows = self.batches = 0
        self._file = _open(path, "wb")
        self.is_open = True

    def write(self, batch: pa.RecordBatch) -> None:
        """After an error the stream is closed, because whatever followed half a batch would be unreadable."""
        try:
            self._file.write(serialization.serialize(batch, opens_file=not self.batches))
        except OSError:
            self.close()
            raise
        self.rows += batch.num_rows
        self.batches += 1
        self.size = self._file.tell()
        self.opening_size = self.opening_size or self.size

    def close(self) -> None:
        self.is_open = False
        with contextlib.suppress(OSError):
            self._file.close()

    def compacted(self) -> "Stream":
        """Replace the file, in one step, by one that has its rows in as few batches as memory allows."""
        replacement = Stream(self.path + ".new", self.table)
        try:
            with _open(self.path, "rb") as file:
                for batch in _merged(pa.ipc.open_stream(file, options=_READ), self.table):
                    replacement.write(batch)
            os.replace(replacement.path, self.path)
        except OSError:
            replacement.remove()
            raise
        replacement.path = self.path
        self.close()
        return replacement

    def remove(self) -> None:
        self.close()
        with contextlib.suppress(OSError):
            os.unlink(self.path)


def _merged(reader: pa.RecordBatchReader, table: str) -> Iterator[pa.RecordBatch]:
    if table == "events":
        yield reader.read_next_batch()  # the checkpoint
    is_plain = reader.schema == schema.STORED_EVENTS  # whose batches each begin with absolute values
    waiting: list[pa.RecordBatch] = []
    rows = 0
    for batch in itertools.chain(reader, [None]):
        if waiting and (batch is None or rows + len(batch) > _MERGED_ROWS):
            (merged,) = pa.Table.from_batches(waiting).combine_chunks().to_batches()
            yield schema.encode_events(merged) if is_plain else merged
            waiting, rows = [], 0
        if batch is not None:
            waiting.append(schema.decode_events(batch) if is_plain else batch)
            rows += len(batch)


def _open(path: str, mode: str) -> pa.OSFile:
    return pa.OSFile(os.fsencode(path), mode)
