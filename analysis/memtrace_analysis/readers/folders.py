"""Find process directories, however they were nested or copied together."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from pathlib import Path

from memtrace_analysis.readers.trace_files import entries
from torch_memtrace import schema

_DEPTH = 4
_MAX_VISITED = 20_000  # a path such as a home directory must fail quickly


def is_process_directory(directory: Path) -> bool:
    matches = (schema.FILE_NAME.fullmatch(entry.name) for entry in entries(directory))
    return any(match and match["table"] in schema.TABLES for match in matches)


def process_directories(folder: Path) -> Iterator[Path]:
    return filter(is_process_directory, _subdirectories(folder))


def find_folders(root: Path, depth: int = _DEPTH) -> list[Path]:
    """The directories at or under `root` that directly hold process directories."""
    found = []
    queue = deque([(root, depth)])
    visited = 0
    while queue and visited < _MAX_VISITED:
        directory, remaining = queue.popleft()
        children = _subdirectories(directory)
        if any(map(is_process_directory, children[:_MAX_VISITED])):
            found.append(directory)
            if directory != root:
                continue
            children = [child for child in children if not is_process_directory(child)]
        visited += len(children)
        if remaining:
            queue.extend((child, remaining - 1) for child in children)
    return found


def _subdirectories(directory: Path) -> list[Path]:
    found = []
    for entry in entries(directory):
        try:
            if entry.is_dir() and not entry.name.startswith("."):
                found.append(Path(entry))
        except OSError:  # a loop of links
            continue
    return sorted(found)
