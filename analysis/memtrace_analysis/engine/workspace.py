"""What has been computed from a run, shared by all the sessions over it."""

from __future__ import annotations

import json
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa

from memtrace_analysis.engine import cache, packed
from memtrace_analysis.engine.session import Stream
from memtrace_analysis.engine.summaries.workers import Task, run_tasks
from memtrace_analysis.engine.trace_notes import TraceNotes
from memtrace_analysis.readers.runs import Run

T = TypeVar("T")
Computed: TypeAlias = pa.Table | Stream | list[packed.Packed]


class Workspace:
    def __init__(self, run: Run, scheduler: str | None = None, use_cache: bool = True) -> None:
        self.run, self.use_cache = run, use_cache
        self.notes = TraceNotes(run)
        self._cache = cache.Cache(cache.directory() if use_cache and not run.temporary else None)
        # A converted file lives in this machine's temporary directory, which no cluster can see.
        self._scheduler = None if run.temporary else scheduler
        self._scratch = tempfile.TemporaryDirectory(prefix="memtrace-")
        self.scratch = Path(self._scratch.name)
        self._computed: dict[str, Any] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._state = None if run.running else _state(run)

    def once(self, name: str, compute: Callable[[], T]) -> T:
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._computed:
                self._computed[name] = compute()
            found: T = self._computed[name]
            return found

    def has(self, name: str) -> bool:
        return name in self._computed

    def table(self, name: str, compute: Callable[[], Computed], is_cached: bool) -> pa.Table | Stream:
        """The table `name`: from memory, else from the cache, else computed."""
        return self.once(name, lambda: self._held(name, compute, is_cached))

    def whole_table(self, name: str, compute: Callable[[], pa.Table]) -> pa.Table:
        rows = self.table(name, compute, is_cached=True)
        return rows.read().read_all() if isinstance(rows, Stream) else rows

    def run_tasks(self, tasks: Sequence[Task], purpose: str) -> list[cache.Entry]:
        return run_tasks(tasks, purpose, self._cache, self._scheduler)

    def close(self) -> None:
        self._cache.trim()
        self._scratch.cleanup()
        self._computed.clear()

    def _held(self, name: str, compute: Callable[[], Computed], is_cached: bool) -> pa.Table | Stream:
        key = cache.digest(self._state, name) if is_cached and self._state else None
        if key and (entry := self._cache.get(key)) is not None:
            self.notes.found.update(json.loads(entry.pop("notes").content))
            return packed.held(list(entry.values()))
        rows = compute()
        if key and not isinstance(rows, Stream) and not self.notes.may_change:
            parts = rows if isinstance(rows, list) else [packed.pack(rows)]
            # A command that uses this entry does not read the files, and must still report their problems.
            notes = packed.Packed(json.dumps(dict(self.notes.found)).encode(), 0)
            self._cache.put(key, {"notes": notes} | {str(number): part for number, part in enumerate(parts)})
        return packed.held(rows) if isinstance(rows, list) else rows


def _state(run: Run) -> str:
    files = [(str(f.path), f.size, f.modified_ns) for p in run.processes for table in p.files.values() for f in table]
    folders = sorted((str(folder), folder.stat().st_mtime_ns) for folder in run.folders if folder.exists())
    return cache.digest(
        run.attempt, [(str(p.directory), p.exit_state) for p in run.processes], files, folders, run.user_package_files
    )
