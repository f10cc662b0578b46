"""Computed tables, kept in the user's cache directory. Any failure here only costs time."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
import time
import zlib
from pathlib import Path

import pyarrow as pa

from memtrace_analysis.engine.definitions import DIRECTORY, PACKAGE
from memtrace_analysis.readers.trace_files import entries
from torch_memtrace import __version__

Tables = dict[str, pa.Table]

MAX_BYTES = 2 << 30
_LARGEST_ENTRY = 512 << 20  # before compression
_TRIM_AFTER_BYTES = 16 << 20
_TRIM_AFTER_SECONDS = 600


def directory() -> Path:
    chosen = os.environ.get("TORCH_MEMTRACE_CACHE")
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return (Path(os.path.expanduser(chosen)) if chosen else Path(shared) / "torch-memtrace") / "summaries"


def digest(*parts: object) -> str:
    """A key for what this version of the analysis computes from `parts`."""
    return hashlib.sha256(repr((_analysis_version(), parts)).encode(errors="replace")).hexdigest()[:32]


def serialize(rows: pa.Table, compression: str | None = None) -> bytes:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
        writer.write_table(rows)
    return bytes(sink.getvalue())


def _deserialize(content: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()


class Cache:
    """An entry is a CRC and an Arrow stream with one row, in which each column holds one serialized table."""

    def __init__(self, location: Path | None) -> None:
        self._directory = location
        self._written = 0

    def get(self, key: str) -> Tables | None:
        if self._directory is None:
            return None
        try:
            content = (self._directory / key).read_bytes()
        except OSError:
            return None
        if len(content) <= 4 or content[:4] != _crc(memoryview(content)[4:]):
            return None
        with contextlib.suppress(OSError):
            os.utime(self._directory / key)
        entry = _deserialize(pa.py_buffer(content).slice(4))
        return {name: _deserialize(entry[name][0].as_buffer()) for name in entry.column_names}

    def put(self, key: str, tables: Tables) -> None:
        if self._directory is None or sum(rows.nbytes for rows in tables.values()) > _LARGEST_ENTRY:
            return
        parts = {name: [serialize(rows, "lz4" if len(rows) > 1000 else None)] for name, rows in tables.items()}
        body = serialize(pa.table(parts))
        with contextlib.suppress(OSError):
            self._directory.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._directory.mkdir(0o700, exist_ok=True)
            handle, partial = tempfile.mkstemp(dir=self._directory)  # if left behind, it is trimmed like an entry
            with open(handle, "wb") as sink:
                sink.writelines([_crc(body), body])
            os.replace(partial, self._directory / key)
            self._written += len(body)

    def trim(self) -> None:
        """Remove the entries that were used longest ago, down to the limit."""
        if self._directory is None or not self._written:
            return
        stamp = self._directory / "trimmed"
        with contextlib.suppress(OSError):
            if self._written < _TRIM_AFTER_BYTES and time.time() - stamp.stat().st_mtime < _TRIM_AFTER_SECONDS:
                return
        self._written = 0
        with contextlib.suppress(OSError):
            stamp.touch()
            kept = 0
            for entry in sorted(entries(self._directory), key=lambda entry: entry.stat().st_mtime, reverse=True):
                kept += max(entry.stat().st_size, 65_536)  # which also bounds the number of files
                if kept > MAX_BYTES:
                    os.unlink(entry)


def _crc(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4, "big")


@functools.cache
def _analysis_version() -> str:
    """The release, and the modification time of each source file, since a checkout changes between releases."""
    state = sorted((path.name, path.stat().st_mtime_ns) for path in [*PACKAGE.rglob("*.py"), *DIRECTORY.rglob("*.sql")])
    return __version__ + hashlib.sha256(repr(state).encode()).hexdigest()
