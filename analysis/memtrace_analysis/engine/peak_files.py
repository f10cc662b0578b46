"""Answer a question about the peaks without reading the events, from the recorder's `peak` files."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Iterator

from memtrace_analysis.engine import relations
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import definitions
from memtrace_analysis.engine.workspace import Workspace
from memtrace_analysis.readers.processes import Process

_MIN_EVENTS = 200_000  # fewer events are read in less time than a second attempt would take
_REQUIRED = {"checkpoints", "disk", "paused", "windows"}  # with one of these missing, a peak file may be stale
# The windows show a higher peak than the peak file has, or the GPU's peak is that of several processes together.
_NEEDS_EVENTS = "FROM _peaks WHERE peak_bytes > coalesce(peak_file_bytes, 0) OR shares_gpu"


@contextlib.contextmanager
def without_events(database: Database) -> Iterator[Database]:
    """A session over the run without its events, or `database` if that could be wrong or would save no time."""
    run = database.run
    is_large = sum(process.estimated_events for process in run.processes) >= _MIN_EVENTS
    if is_large and not database.workspace.has("summaries") and all(map(_has_final_peaks, run.processes)):
        narrowed = dataclasses.replace(run, processes=list(map(_drop_event_files, run.processes)))
        # The unread events look like gaps, but must get no note, so this uses the plain definition.
        names = relations.of(narrowed) | {"_gaps": definitions()["_gaps"]}
        with (
            contextlib.closing(Workspace(narrowed, None, database.workspace.use_cache)) as workspace,
            Database(workspace, names) as quick,
        ):
            if not quick.rows(_NEEDS_EVENTS) and not any(workspace.notes.found.values()):
                yield quick
                return
    yield database


def _has_final_peaks(process: Process) -> bool:
    """The probe writes the peak files again just before it closes the trace."""
    is_whole = _REQUIRED.isdisjoint([*process.mapping("missing"), *process.truncated]) and "windows" in process.files
    has_ended = process.exit_state in ("clean", "exception", "stopped") and process.text("mode") == "native"
    return "events" not in process.files or (is_whole and has_ended and "peak" in process.files)


def _drop_event_files(process: Process) -> Process:
    narrowed = copy.copy(process)
    narrowed.files = {table: files for table, files in process.files.items() if table != "events"}
    return narrowed
