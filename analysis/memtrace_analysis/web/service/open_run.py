"""An open trace that requests share."""

from __future__ import annotations

import threading
import time
import weakref
from pathlib import Path

from memtrace_analysis.engine.database import Database
from memtrace_analysis.findings import Diagnosis
from memtrace_analysis.trace import Trace

_FRESH_SECONDS = 1.5  # a running job is read again at most this often


class OpenRun:
    """The trace is closed when the last reference to this goes, so keep one while you use a connection."""

    def __init__(self, path: Path, attempt: int | None, scheduler: str | None) -> None:
        self._trace = Trace(path, attempt=attempt, scheduler=scheduler)
        weakref.finalize(self, self._trace.close)
        self.run = self._trace._database.run
        self._checked = time.monotonic()
        self._diagnosis_lock = threading.Lock()
        self._diagnosis: Diagnosis | None = None

    def connect(self, memory_limit: str | None = None) -> Database:
        """A connection for one request."""
        return self._trace._database.clone(memory_limit)

    def diagnosis(self) -> Diagnosis:
        with self._diagnosis_lock:
            if self._diagnosis is None:
                self._diagnosis = self._trace.diagnose()
            return self._diagnosis

    def is_stale(self) -> bool:
        if self.run.temporary or time.monotonic() - self._checked < _FRESH_SECONDS:
            return False
        stale = self.run.changed()
        if not stale:
            self._checked = time.monotonic()
        return stale
