"""What has been computed from a run, shared by all the connections to it."""

from __future__ import annotations

import copy
import json
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from memtrace_analysis import catalog
from memtrace_analysis.notes import Notes
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.summaries import cache
from memtrace_analysis.summaries.cache import Cache, Tables
from memtrace_analysis.summaries.workers import Workers


class Store:
    def __init__(self, run: Run, scheduler: str | None = None) -> None:
        self.run = run
        self.notes = Notes(run)
        self._cache = Cache(None if run.temporary else cache.directory())
        # A converted file lives in this machine's temporary directory, which no cluster can see.
        self.workers = Workers(self._cache, None if run.temporary else scheduler)
        self._scratch = tempfile.TemporaryDirectory(prefix="memtrace-")
        self._computed: dict[str, Tables] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._state = None if run.running else _state(run)
        self.base: Store | None = None

    @property
    def scratch(self) -> Path:
        return Path(self._scratch.name)

    def once(self, name: str, compute: Callable[[], Tables]) -> Tables:
        if self.base is not None and not _follows_instants(name):
            return self.base.once(name, compute)
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._computed:
                self._computed[name] = compute()
            return self._computed[name]

    def table(self, name: str, compute: Callable[[], pa.Table]) -> pa.Table:
        """The table `name`: from memory, else from the cache, else computed."""
        return self.once(name, lambda: self._cached(name, compute))["rows"]

    def at(self, instants: pa.Table) -> Store:
        """A store in which the moments are `instants`, and everything else is shared with this one."""
        derived = copy.copy(self)
        derived.base, derived._locks = self.base or self, {}
        derived._computed = {"_instants": {"rows": instants}}
        return derived

    def close(self) -> None:
        self.workers.close()
        self._cache.trim()
        self._scratch.cleanup()
        self._computed.clear()

    def _cached(self, name: str, compute: Callable[[], pa.Table]) -> Tables:
        if self._state is None or (self.base is not None and _follows_instants(name)):
            return {"rows": compute()}
        key = cache.digest(self._state, name)
        tables = self._cache.get(key)
        if tables is None:
            tables = {"rows": compute()}
            # Whoever finds this entry does not read the files, and must still hear what was wrong with them.
            tables["notes"] = pa.table({"notes": [json.dumps(dict(self.notes.found))]})
            if not self.notes.may_change:
                self._cache.put(key, tables)
        self.notes.found.update(json.loads(tables["notes"][0][0].as_py()))
        return tables


def _follows_instants(name: str) -> bool:
    definition = catalog.definitions().get(name)
    return definition.follows_instants if definition else name == "_moment_frees"


def _state(run: Run) -> str:
    return cache.digest(
        run.attempt,
        [
            (
                str(p.directory),
                p.exit_state,
                [(f.table, f.number, f.size, f.modified_ns) for t in p.files.values() for f in t],
            )
            for p in run.processes
        ],
        sorted((str(folder), folder.stat().st_mtime_ns) for folder in run.folders if folder.exists()),
    )
