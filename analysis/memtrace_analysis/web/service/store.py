"""The runs that a service offers: those under its path, and uploads."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
import threading
import time
from concurrent.futures import Future
from pathlib import Path

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.findings import Diagnosis
from memtrace_analysis.importers import ranks
from memtrace_analysis.readers.run_summary import describe_run
from memtrace_analysis.readers.runs import Run, find_run, list_runs
from memtrace_analysis.result import Row
from memtrace_analysis.web.parts.heading import title_of
from memtrace_analysis.web.service import versions
from memtrace_analysis.web.service.errors import Refused
from memtrace_analysis.web.service.open_run import OpenRun
from memtrace_analysis.web.service.settings import Settings

_RUN_ID = re.compile(r"(?P<key>[0-9a-f]{12})(?:-(?P<attempt>[0-9]{1,6}))?")
_MAX_OPEN = 6


class RunStore:
    """Requests name a run by its id and never by a path, so they can reach nothing else."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.uploads = tempfile.TemporaryDirectory(prefix="memtrace-uploads-")  # has a directory for each upload
        self.stopping: Future[None] = Future()  # done once the service has been told to stop
        self._paths: dict[str, Path] = {}  # of every run seen, so an id stays valid if a later node changes the path
        self._added: dict[str, Row] = {}  # uploads, and the service's own path if it is not a directory of runs
        self._open: dict[str, OpenRun] = {}  # the least recently used first
        self._diagnoses: dict[str, tuple[str, Diagnosis, float]] = {}
        self._opening: dict[str, threading.Lock] = {}
        self._lock = threading.Lock()

    def runs(self) -> tuple[list[Row], list[str]]:
        """The newest upload first, then the newest run; and notes on runs that could not be read."""
        notes: list[str] = []
        path = self.settings.path
        found = list_runs(path, notes.append) if path.is_dir() else []
        described = [*list(self._added.values())[::-1], *(self._register(run.path, run) for run in found)]
        return described, list(dict.fromkeys(notes))

    def add(self, path: Path) -> Row:
        """Read `path`, and offer it if it is a trace. An uploaded directory's files must say which rank each is."""
        opened = OpenRun(path, self._default_attempt(path), self.settings.scheduler)
        if self._is_upload(path) and path.is_dir() and ranks.UNSAID in opened.run.notes:
            raise MemtraceError(ranks.UNSAID)
        described = self._register(path, opened.run)
        self._added[described["id"]] = described
        self._keep_open(described["id"], opened)
        return described

    def remove(self, run_id: str) -> None:
        key, path, _ = self._find(run_id)
        if not self._is_upload(path):
            raise Refused(403, "Only an upload can be removed. The service never changes a recorded run.")
        with self._lock:
            self._paths.pop(key, None)
            self._added.pop(key, None)
            self._open = {other: opened for other, opened in self._open.items() if not other.startswith(key)}
        shutil.rmtree(path.parent, ignore_errors=True)

    def open(self, run_id: str) -> OpenRun:
        """The run as it is now. The result stays the same, even if the job writes more."""
        _, path, attempt = self._find(run_id)
        with self._opening.setdefault(run_id, threading.Lock()):
            opened = self._open.get(run_id)
            if opened is None or opened.is_stale():
                opened = OpenRun(path, attempt, self.settings.scheduler)
            self._keep_open(run_id, opened)
        return opened

    def version(self, run_id: str) -> str:
        """Only lists a recorded run's files, and computes nothing from them."""
        _, path, attempt = self._find(run_id)
        recorded = find_run(path, attempt) if path.is_dir() else None
        return versions.of_page(recorded or self.open(run_id).run)

    def recent_diagnosis(self, run_id: str, opened: OpenRun) -> tuple[Diagnosis, float | None]:
        """A running job's diagnosis is reused until enough has changed, so it comes with the time it was made."""
        if not opened.run.running:
            return opened.diagnosis(), None
        version = versions.of_findings(opened.run)
        if run_id not in self._diagnoses or self._diagnoses[run_id][0] != version:
            self._diagnoses[run_id] = version, opened.diagnosis(), time.time()
        return self._diagnoses[run_id][1:]

    def shown_path(self, run: Run) -> str:
        """An upload's owner knows it by its name, and its copy here is temporary."""
        return run.path.name if self._is_upload(run.path) else os.path.abspath(run.path)

    def close(self) -> None:
        self._open = {}
        self.uploads.cleanup()

    def _register(self, path: Path, run: Run) -> Row:
        key = hashlib.sha256(os.fsencode(os.path.abspath(path))).hexdigest()[:12]  # links outlast a restart
        self._paths[key] = path
        described = {"id": key, "title": title_of(run), "uploaded": self._is_upload(path)} | describe_run(run)
        if run.imported:  # these would describe the conversion
            described |= {"started_ns": None, "duration_ns": None}
        if described["uploaded"]:
            described["path"] = run.path.name
        return described

    def _find(self, run_id: str) -> tuple[str, Path, int | None]:
        match = _RUN_ID.fullmatch(run_id)
        if match and match["key"] not in self._paths:
            self.runs()
        if match is None or (path := self._paths.get(match["key"])) is None:
            raise Refused(404, "There is no such run. /runs lists them; uploads are deleted when the service stops.")
        return match["key"], path, int(match["attempt"]) if match["attempt"] else self._default_attempt(path)

    def _is_upload(self, path: Path) -> bool:
        return path.is_relative_to(self.uploads.name)

    def _default_attempt(self, path: Path) -> int | None:
        return None if self._is_upload(path) else self.settings.attempt

    def _keep_open(self, run_id: str, opened: OpenRun) -> None:
        with self._lock:
            others = [entry for entry in self._open.items() if entry[0] != run_id]
            self._open = dict([*others, (run_id, opened)][-_MAX_OPEN:])
