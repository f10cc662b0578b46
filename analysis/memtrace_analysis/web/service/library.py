"""The runs that a service offers: those under its path, and uploads."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.findings import Diagnosis
from memtrace_analysis.importers import ranks
from memtrace_analysis.readers.run_summary import describe_run
from memtrace_analysis.readers.runs import Run, find_run, list_runs
from memtrace_analysis.web.parts.heading import title_of
from memtrace_analysis.web.service import freshness
from memtrace_analysis.web.service.opened import Opened
from memtrace_analysis.web.service.problems import Refused
from memtrace_analysis.web.service.settings import Settings

_RUN_ID = re.compile(r"(?P<source>[0-9a-f]{12})(?:-(?P<attempt>[0-9]{1,6}))?")
_MOST_OPEN = 6


@dataclass(frozen=True)
class Source:
    path: Path
    description: dict[str, Any]


class Library:
    """Requests name a run by its id and never by a path, so they can reach nothing else."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._uploads = tempfile.TemporaryDirectory(prefix="memtrace-uploads-")
        self._files: dict[str, Source] = {}  # uploads, and the path itself if it is not a directory of runs
        self._recorded: dict[str, Source] = {}
        self._open: dict[str, Opened] = {}  # the least recently used first
        self._diagnoses: dict[str, tuple[str, Diagnosis, float]] = {}
        self._opening: dict[str, threading.Lock] = {}
        self._lock = threading.Lock()
        self.stopping: Future[None] = Future()  # done once the service has been told to stop

    def runs(self) -> tuple[list[dict[str, Any]], list[str]]:
        """The newest upload first, then the newest run; and notes on runs that could not be read."""
        notes: list[str] = []
        path = self.settings.path
        found = list_runs(path, notes.append) if path.is_dir() else []
        listed = {_identify(run.path): run for run in found}
        sources = {key: Source(run.path, _describe(key, run, uploaded=False)) for key, run in listed.items()}
        with self._lock:
            self._recorded |= sources  # an id stays good when a later node changes the run's path
            files = list(self._files.values())
        return [source.description for source in [*reversed(files), *sources.values()]], list(dict.fromkeys(notes))

    def add(self, path: Path, *, uploaded: bool, needs_ranks: bool = False) -> dict[str, Any]:
        """Read `path`, and offer it if it is a trace."""
        opened = Opened(path, None if uploaded else self.settings.attempt, self.settings.scheduler)
        if needs_ranks and ranks.UNSAID in opened.run.notes:
            opened.release()
            raise MemtraceError(ranks.UNSAID)
        key = _identify(path)
        source = Source(path, _describe(key, opened.run, uploaded=uploaded))
        with self._lock:
            self._files[key] = source
        self._keep(key, opened)
        return source.description

    @contextlib.contextmanager
    def upload(self, name: str) -> Iterator[Path]:
        """A path in a directory of its own, named like the user's so that messages make sense. A failure removes it."""
        if len(os.listdir(self._uploads.name)) >= self.settings.max_uploads:
            raise Refused(409, f"The service holds {self.settings.max_uploads} uploads. Remove one to add another.")
        directory = Path(self._uploads.name, secrets.token_hex(8))
        directory.mkdir()
        path = directory / safe_name(name)
        try:
            yield path
        except BaseException as error:
            shutil.rmtree(directory, ignore_errors=True)
            if isinstance(error, MemtraceError) and not isinstance(error, Refused):
                raise MemtraceError(str(error).replace(str(path), path.name)) from None
            raise

    def remove(self, run_id: str) -> None:
        key, source, _ = self._find(run_id)
        if not source.description["uploaded"]:
            raise Refused(403, "Only an upload can be removed. The service never changes a recorded run.")
        with self._lock:
            self._files.pop(key, None)
            closing = [self._open.pop(each) for each in list(self._open) if each.startswith(key)]
        for opened in closing:
            opened.release()
        shutil.rmtree(source.path.parent, ignore_errors=True)

    def glance(self, run_id: str) -> Run:
        """The run's files as they are now, with nothing computed from them."""
        _, source, attempt = self._find(run_id)
        if recorded := find_run(source.path, attempt) if source.path.is_dir() else None:
            return recorded
        with self.borrow(run_id) as opened:
            return opened.run

    def recent_diagnosis(self, run_id: str, opened: Opened) -> tuple[Diagnosis, float]:
        """With its time. That of a running job serves until enough is new."""
        version = freshness.findings_version(opened.run)
        known = self._diagnoses.get(run_id)
        if known is None or known[0] != version or not opened.run.running:
            known = version, opened.diagnosis(), time.time()
            if opened.run.running:
                self._diagnoses[run_id] = known
        return known[1:]

    @contextlib.contextmanager
    def borrow(self, run_id: str) -> Iterator[Opened]:
        """The run as it is now. It stays open, and the same, until the block ends."""
        _, source, attempt = self._find(run_id)
        with self._opening.setdefault(run_id, threading.Lock()):
            with self._lock:
                if opened := self._open.pop(run_id, None):
                    self._open[run_id] = opened
                    opened.hold()
            if opened is not None and opened.is_stale():
                opened.release()
                opened = None
            if opened is None:
                opened = Opened(source.path, attempt, self.settings.scheduler)
                opened.hold()
                self._keep(run_id, opened)
        try:
            yield opened
        finally:
            opened.release()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].release()
        self._uploads.cleanup()

    def _find(self, run_id: str) -> tuple[str, Source, int | None]:
        match = _RUN_ID.fullmatch(run_id)
        key = match["source"] if match else ""
        if match and key not in self._files and key not in self._recorded:
            self.runs()
        source = self._files.get(key) or self._recorded.get(key)
        if match is None or source is None:
            raise Refused(404, "There is no such run here. /runs lists them; uploads go when the service stops.")
        usual = None if source.description["uploaded"] else self.settings.attempt
        return key, source, usual if match["attempt"] is None else int(match["attempt"])

    def _keep(self, run_id: str, opened: Opened) -> None:
        with self._lock:
            dropped = [self._open.pop(run_id)] if run_id in self._open else []
            self._open[run_id] = opened
            dropped += [self._open.pop(oldest) for oldest in list(self._open)[:-_MOST_OPEN]]
        for each in dropped:
            each.release()


def safe_name(name: str) -> str:
    return re.sub(r"[^\w.+-]", "_", re.split(r"[/\\]", name)[-1])[-60:].lstrip(".") or "upload"


def _identify(path: Path) -> str:
    """The same after a restart, so that links keep working."""
    return hashlib.sha256(os.fsencode(os.path.abspath(path))).hexdigest()[:12]


def _describe(key: str, run: Run, *, uploaded: bool) -> dict[str, Any]:
    described = {"id": key, "title": title_of(run), "uploaded": uploaded} | describe_run(run)
    if run.imported:  # these would describe the conversion
        described |= {"started_ns": None, "duration_ns": None}
    return described | ({"path": run.path.name} if uploaded else {})
