"""Chooses the run to follow, which may not have begun."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

from memtrace_analysis.readers import folders, runs
from memtrace_analysis.readers.processes import read_process

_FIRST_WRITE_NS = 5 * 10**9


def running_under(path: Path, attempt: int | None) -> runs.Run | None:
    """The newest run that has not ended."""
    found = next((run for run in runs.list_runs(path) if run.running), None)
    return found if found is None or attempt is None else runs.find_run(found.path, attempt)


def look_for_run(path: Path, attempt: int | None, *, takes_old_run: bool) -> Iterator[runs.Run | None]:
    """Each step looks once, and gives None while there is nothing to follow."""
    old = {folder for folder in folders.find_folders(path) if not _is_just_beginning(folder)}
    yield running_under(path, attempt) or (runs.find_run(path, attempt) if takes_old_run and old else None)
    while True:
        new = (folder for folder in folders.find_folders(path) if folder not in old and not _is_just_beginning(folder))
        yield next((runs.find_run(folder, attempt) for folder in new), None)


def _is_just_beginning(folder: Path) -> bool:
    """A process whose first file is still empty would seem to have ended."""
    first = read_process(next(folders.process_directories(folder), folder))
    return not first.facts and time.time_ns() - first.started_ns < _FIRST_WRITE_NS
