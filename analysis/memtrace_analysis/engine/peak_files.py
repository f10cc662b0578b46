"""A run without its events, for questions that the recorder's own checkpoints of the peaks can answer."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Iterator

from memtrace_analysis.engine import relations
from memtrace_analysis.engine.database import Database, Source
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.engine.workspace import Workspace
from memtrace_analysis.readers.processes import Process

_LEAST_BYTES = 1 << 20  # fewer events are read in less time than a second attempt would take
_SPOILERS = {"checkpoints", "disk", "paused", "windows"}  # with one of these missing, a checkpoint may be stale


@contextlib.contextmanager
def peaks_alone(database: Database) -> Iterator[Database]:
    """A session that knows little but the blocks at each peak, or `database` where that would not do or not pay."""
    run = database.run
    size = sum(file.size for process in run.processes for file in process.files.get("events", []))
    if size >= _LEAST_BYTES and not database.workspace.has("summaries") and all(map(_has_final_peaks, run.processes)):
        narrowed = dataclasses.replace(run, processes=list(map(_without_events, run.processes)))
        # What is left unread is not missing, and gets no note.
        names = relations.of(narrowed) | {"_noted_gaps": Source(lambda session: session.table("FROM _gaps"))}
        with (
            contextlib.closing(Workspace(narrowed, None, database.workspace.use_cache)) as workspace,
            Database(workspace, names) as quick,
        ):
            if not quick.rows(load("scans/peaks_that_need_events")) and not any(workspace.caveats.found.values()):
                yield quick
                return
    yield database


def _has_final_peaks(process: Process) -> bool:
    """The probe writes them again before its goodbye."""
    is_whole = _SPOILERS.isdisjoint([*process.mapping("missing"), *process.truncated]) and "windows" in process.files
    has_ended = process.exit_state in ("clean", "exception") and process.text("mode") == "native"
    return "events" not in process.files or (is_whole and has_ended and "peak" in process.files)


def _without_events(process: Process) -> Process:
    narrowed = copy.copy(process)
    narrowed.files = {table: files for table, files in process.files.items() if table != "events"}
    return narrowed
