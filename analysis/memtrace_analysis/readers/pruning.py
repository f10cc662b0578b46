"""Delete the oldest runs, when the user asks for that."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from memtrace_analysis.readers.runs import Run
from memtrace_analysis.readers.trace_files import entries
from torch_memtrace import schema

_RUN_FILES = re.compile(rf"{re.escape(schema.LAUNCHER_NOTE)}|explained-\d+|\.nvml-.*\.lock")


def prune(directory: Path, newest_first: list[Run], most_bytes: int) -> Iterator[Run]:
    """Yields each run that it has deleted. One that is still running, or is only linked from `directory`, stays."""
    total, root = sum(run.disk_bytes for run in newest_first), directory.resolve()
    for run in reversed(newest_first):
        if total <= most_bytes:
            return
        is_inside = all(process.directory.resolve().is_relative_to(root) for process in run.all_processes)
        if is_inside and all(process.exit_state != "running" for process in run.all_processes):
            _delete(run, root)
            total -= run.disk_bytes
            yield run


def _delete(run: Run, root: Path) -> None:
    """Only what memtrace wrote. A directory that holds anything else stays."""
    for process in run.all_processes:
        for entry in entries(process.directory):
            if schema.FILE_NAME.fullmatch(entry.name) or entry.name in (schema.EXIT_STATUS_FILE, schema.SUMMARY_FILE):
                Path(entry).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            process.directory.rmdir()
    for folder in run.folders:
        rest = [Path(entry) for entry in entries(folder)]
        if folder.resolve() != root and all(map(_is_ours, rest)):
            for file in rest:
                file.unlink()
            with contextlib.suppress(OSError):
                folder.rmdir()


def _is_ours(file: Path) -> bool:
    if file.name == ".gitignore":
        return file.read_bytes() == schema.GITIGNORE.encode()
    return _RUN_FILES.fullmatch(file.name) is not None
