"""One file of a trace."""

import contextlib
import os

import pyarrow as pa

from torch_memtrace import schema

# Threads would start Arrow's pool inside the job. On columns of eight-byte values, level 3 is smaller than level 1 and
# also faster, because it looks for matches of that length first.
_WRITE = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 3), use_threads=False)
_READ = pa.ipc.IpcReadOptions(use_threads=False)


class Stream:
    """Unbuffered, and never given an end marker: a forked child that drops it writes nothing to the parent's file."""

    def __init__(self, path: str, table: str) -> None:
        self.path, self.table = path, table
        self.size = self.opening_size = self.rows = 0
        self._file = _open(path, "wb")
        self._writer = pa.ipc.new_stream(self._file, schema.TABLES[table], options=_WRITE)

    def write(self, batch: pa.RecordBatch, checksum: int) -> None:
        """After an error the stream is closed, because whatever followed half a batch would be unreadable."""
        try:
            self._writer.write_batch(batch, custom_metadata={schema.CHECKSUM_KEY: str(checksum)})
        except OSError:
            self.measure()
            self.close()
            raise
        self.rows += batch.num_rows

    def measure(self) -> None:
        """Apart from `write`, since each call to Arrow can cost a turn of the GIL while urgent rows wait."""
        if self.is_open:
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
            batches = list(pa.ipc.open_stream(file, options=_READ).iter_batches_with_custom_metadata())
        (whole,) = pa.Table.from_batches([batch for batch, _ in batches]).combine_chunks().to_batches()
        replacement = Stream(self.path + ".new", self.table)
        try:
            replacement.write(whole, sum(int(metadata[schema.CHECKSUM_KEY]) for _, metadata in batches) % 2**64)
            os.replace(replacement.path, self.path)
        except OSError:
            replacement.remove()
            raise
        replacement.path = self.path
        replacement.measure()
        self.close()
        return replacement

    def remove(self) -> None:
        self.close()
        with contextlib.suppress(OSError):
            os.unlink(self.path)


def _open(path: str, mode: str) -> pa.OSFile:
    return pa.OSFile(os.fsencode(path), mode)
