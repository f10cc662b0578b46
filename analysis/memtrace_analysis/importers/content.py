"""Tell what a file is from its content, and read it through gzip if need be."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memtrace_analysis.importers import limits, values
from memtrace_analysis.importers.history import History
from memtrace_analysis.importers.limits import Refusal
from memtrace_analysis.importers.profiler.reading import read_profiler_trace
from memtrace_analysis.importers.snapshot import plain_pickle
from memtrace_analysis.importers.snapshot.reading import read_snapshot

_HEAD_BYTES = 256 * 1024
_SNAPSHOT_WORDS = re.compile(rb"device_traces|total_size|segments")
_PROFILE_WORDS = re.compile(r'"(traceEvents|deviceProperties|ph)"\s*:')
_LOOKALIKES = {
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself. Fetch that with `git lfs pull`.",
    rb"\s*<(?i:!doctype|html)": "is a web page. Download the raw file, not the page that shows it.",
    rb"(?s).{257}ustar": "is a tar archive. Unpack it and give the directory.",
    rb"\Z": "is empty. Download or copy it again.",
    rb"\(|c\w[\w.]*\n|[}\]]q": "is a pickle of a protocol that PyTorch never writes, and was not loaded. "
    "Such a pickle can name a Python global and so run code.",
}


def format_of(path: Path) -> str | None:
    """For picking files out of a directory: snapshot, profile or None."""
    with _opened(path) as file:
        head = file.read(_HEAD_BYTES)
    if plain_pickle.is_pickle(head):
        return "snapshot" if _SNAPSHOT_WORDS.search(head) else None
    text = _as_text(head)
    return "profile" if text.startswith(("{", "[")) and _PROFILE_WORDS.search(text) else None


def read_history(path: Path) -> History:
    with _opened(path) as file:
        head = file.read(_HEAD_BYTES)
        is_pickle = plain_pickle.is_pickle(head)
        if not is_pickle and not _as_text(head).startswith(("{", "[")):
            raise _not_a_trace(head)
        _check_size(file, path.stat().st_size, limits.MAX_PICKLE_BYTES if is_pickle else limits.MAX_FILE_BYTES)
        try:
            if is_pickle:
                return read_snapshot(file.read())
            return read_profiler_trace(io.TextIOWrapper(file, json.detect_encoding(head), errors="replace"))
        except values.Malformed as error:
            kind = "memory snapshot" if is_pickle else "profiler trace"
            raise Refusal(f"is not a valid {kind}: {error}. Use the file as PyTorch wrote it.") from None


def _as_text(head: bytes) -> str:
    return head.decode(json.detect_encoding(head), "replace").lstrip()


def _not_a_trace(head: bytes) -> Refusal:
    for pattern, reason in _LOOKALIKES.items():
        if re.match(pattern, head):
            return Refusal(reason)
    return Refusal(
        "is not a bundle, a PyTorch memory snapshot or a profiler trace. Give one of those, or a run directory."
    )


def _check_size(file: Any, stored_bytes: int, limit: int) -> None:
    """Decompress once and keep nothing, which finds a gzip bomb or a truncated file before any parsing."""
    limits.check_expansion(stored_bytes, stored_bytes, limit)
    while isinstance(file, gzip.GzipFile) and file.read(limits.MIB):
        limits.check_expansion(file.fileobj.tell(), file.tell(), limit)  # type: ignore[union-attr]
    file.seek(0)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise Refusal("is a gzip file that is damaged or cut short. Download or copy it again.") from None
