"""Computed tables, kept in the user's cache directory. Any failure here only costs time."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import time
import uuid
import zlib
from pathlib import Path

import pyarrow as pa

from memtrace_analysis.engine.definitions import DIRECTORY, PACKAGE, source_files
from memtrace_analysis.engine.packed import Packed
from memtrace_analysis.readers.trace_files import entries
from torch_memtrace import __version__

Tables = dict[str, pa.Table]
Entry = dict[str, Packed]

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


class Cache:
    """An entry's file is a CRC, a line of JSON with each table's name and sizes, and then the tables."""

    def __init__(self, location: Path | None) -> None:
        self._directory = location
        self._written = 0

    def get(self, key: str) -> Entry | None:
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
        start, entry = content.index(b"\n", 4) + 1, {}
        for name, size, plain_bytes in json.loads(content[4:start]):
            entry[name], start = Packed(content[start : start + size], plain_bytes), start + size
        return entry

    def put(self, key: str, entry: Entry) -> None:
        if self._directory is None or sum(each.plain_bytes for each in entry.values()) > _LARGEST_ENTRY:
            return
        sizes = json.dumps([(name, len(each.content), each.plain_bytes) for name, each in entry.items()])
        body = b"".join([sizes.encode(), b"\n", *(each.content for each in entry.values())])
        with contextlib.suppress(OSError):
            if not self._directory.is_dir():
                self._directory.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._directory.mkdir(0o700, exist_ok=True)
            partial = f"{self._directory}/{uuid.uuid4().hex}"  # if left behind, it is trimmed like an entry
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as sink:
                sink.writelines([_crc(body), body])
            os.replace(partial, f"{self._directory}/{key}")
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
    files = [*source_files(PACKAGE, ".py"), *source_files(DIRECTORY, ".sql")]
    state = sorted((os.path.basename(path), os.stat(path).st_mtime_ns) for path in files)
    return __version__ + hashlib.sha256(repr(state).encode()).hexdigest()
