"""One file of a trace."""

import contextlib
import os

import pyarrow as pa

from torch_memtrace import schema

# Threads would compete with the job. On columns of eight-byte values, level 3 is smaller than level 1 and also faster,
# because it looks for matches of that length first.
_WRITE = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 3), use_threads=False)
_READ = pa.ipc.IpcReadOptions(use_threads=False)


class Stream:
    """Unbuffered, so that a reader sees each batch at once, and never given an end marker."""

    def __init__(self, path: str, table: str) -> None:
        self.path, self.table = path, table
        self.size = self.opening_size = self.rows = 0
        self._file = _open(path, "wb")
        self._writer = pa.ipc.new_stream(self._file, schema.TABLES[table], options=_WRITE)

    def write(self, batch: pa.RecordBatch) -> None:
        """After an error the stream is closed, because whatever followed half a batch would be unreadable."""
        try:
            self._writer.write_batch(batch, custom_metadata={schema.CHECKSUM_KEY: str(schema.checksum(batch))})
        except OSError:
            self.close()
            raise
        self.rows += batch.num_rows
        self.size = self._file.tell()
        self.opening_size = self.opening_size or self.size

    @property
    def is_open(self) -> bool:
        return self._writer is not None

    def close(self) -> None:
        self._writer = None
        with contextlib.suppress(OSError):
            self._file.close()

    def compacted(self) -> "Stream":
        """Replace the file, in one step, by one that has its rows in a single batch."""
        with _open(self.path, "rb") as file:
            (whole,) = pa.ipc.open_stream(file, options=_READ).read_all().combine_chunks().to_batches()
        replacement = Stream(self.path + ".new", self.table)
        try:
            replacement.write(whole)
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


def _open(path: str, mode: str) -> pa.OSFile:
    return pa.OSFile(os.fsencode(path), mode)
