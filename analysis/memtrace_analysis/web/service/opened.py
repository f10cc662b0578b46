"""An open trace that requests share."""

from __future__ import annotations

import threading
import time
from pathlib import Path

from memtrace_analysis.engine.database import Database
from memtrace_analysis.findings import Diagnosis
from memtrace_analysis.trace import Trace
from memtrace_analysis.web.parts.places import Place, find_places, place_named

_FRESH_SECONDS = 1.5  # a running job is read again at most this often


class Opened:
    """It closes when the last of those who hold it lets go. Its maker holds it from the start."""

    def __init__(self, path: Path, attempt: int | None, scheduler: str | None) -> None:
        self._trace = Trace(path, attempt=attempt, scheduler=scheduler)
        self.run = self._trace._database.run
        self._holders, self._checked = 1, time.monotonic()
        self._count_lock, self._diagnosis_lock = threading.Lock(), threading.Lock()
        self._diagnosis: Diagnosis | None = None

    def connect(self, memory_limit: str | None = None) -> Database:
        """A connection for one request."""
        return self._trace._database.clone(memory_limit)

    def diagnosis(self) -> Diagnosis:
        with self._diagnosis_lock:
            if self._diagnosis is None:
                self._diagnosis = self._trace.diagnose()
            return self._diagnosis

    def place(self, database: Database, key: str) -> Place:
        return place_named(find_places(database), key)

    def is_stale(self) -> bool:
        if self.run.temporary or time.monotonic() - self._checked < _FRESH_SECONDS:
            return False
        stale = self.run.changed()
        if not stale:
            self._checked = time.monotonic()
        return stale

    def hold(self) -> None:
        with self._count_lock:
            self._holders += 1

    def release(self) -> None:
        with self._count_lock:
            self._holders -= 1
            unheld = self._holders == 0
        if unheld:
            self._trace.close()
