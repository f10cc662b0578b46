"""Follows one run as it is written, within a share of a core."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from memtrace_analysis.engine.definitions import load
from memtrace_analysis.engine.relations import open_database
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.live.frame import Frame, make_frame, needed
from memtrace_analysis.readers import liveness, runs, trace_files
from memtrace_analysis.readers.processes import HEARTBEAT_TIMEOUT_NS, Process
from memtrace_analysis.readers.summary_file import read_summary
from torch_memtrace import schema
from torch_memtrace.environment.liveness import start_ticks

# Opening the run again is what gives new call sites their lines. A job's first steps bring many, and later ones few.
_OPENING_SHARE, _OPENING_RESERVE_S = 0.01, 2.0


class Follower:
    def __init__(self, run: runs.Run, attempt: int | None) -> None:
        self._attempt, self._resources = attempt, contextlib.ExitStack()
        self._summaries: dict[Path, pa.RecordBatch] = {}
        self._credit_s, self._credited_at = _OPENING_RESERVE_S, time.monotonic()
        self.opening_s = 0.0  # the CPU time that went to opening the run, so far
        self._frame = self._open(run)
        self._is_fresh = True

    def frame(self) -> Frame:
        now, run = time.monotonic(), self._frame.run
        self._credit_s = min(self._credit_s + (now - self._credited_at) * _OPENING_SHARE, _OPENING_RESERVE_S)
        self._credited_at = now
        is_outdated = self._frame.has_new_sites or self._reads_events or bool(run.missing_ranks)
        if self._is_fresh:
            self._is_fresh = False
        elif self._has_other_processes() or (self._credit_s > 0 and (is_outdated or self._has_new_facts())):
            self._frame = self._open(self._found_again())
        else:
            self._read(process for process in run.processes if process.exit_state == "running")
            self._frame = self._make()
        return self._frame

    @property
    def may_restart(self) -> bool:
        """Whether it has failed under a launcher that still runs here, and that has restarts left."""
        ranks = [process for process in self._frame.run.processes if process.rank is not None]
        has_failed = any(process.exit_state != "clean" or process.exit_status for process in ranks)
        return self._attempt is None and has_failed and any(map(_may_be_restarted, ranks))

    def close(self) -> None:
        self._resources.close()

    def _found_again(self) -> runs.Run:
        path = self._frame.run.path
        if (run := runs.find_run(path, self._attempt)) is None:
            raise MemtraceError(f"{path} has been removed. Give the path of another run, or none for the newest.")
        return run

    def _open(self, run: runs.Run) -> Frame:
        began = time.process_time()
        self._resources.close()
        self._database = self._resources.enter_context(open_database(run))
        self._listed = {folder: self._names_in(folder) for folder in run.folders}
        if lacking := self._read(needed(run)):
            with open_database(dataclasses.replace(run, processes=lacking)) as events:
                rows = events.rows(load("live/from_events"), windows=schema.SUMMARY_WINDOWS)
            for row in rows:
                directory = run.processes[row["process_id"]].directory
                self._summaries[directory] = pa.RecordBatch.from_pylist([row], schema.SUMMARY)
        self._reads_events = any(process.exit_state == "running" for process in lacking)
        frame = self._make()
        self.opening_s += (spent := time.process_time() - began)
        self._credit_s -= spent
        return frame

    def _read(self, processes: Iterable[Process]) -> list[Process]:
        """Returns those that have no summary."""
        found = {process: read_summary(process) for process in processes}
        self._summaries |= {process.directory: each for process, each in found.items() if each is not None}
        return [process for process, each in found.items() if each is None]

    def _make(self) -> Frame:
        processes = needed(self._database.run)
        return make_frame(self._database, {each.process_id: self._summaries[each.directory] for each in processes})

    def _has_other_processes(self) -> bool:
        """Whether one that does work has ended, or a restart may have come. That is shown whatever it costs."""
        run = self._frame.run
        if not run.running:
            return True
        running = [p for p in run.processes if p.exit_state == "running"]
        return any(map(self._may_have_ended, [p for p in running if p.does_work] or running))

    def _may_have_ended(self, process: Process) -> bool:
        summary = self._summaries[process.directory]
        if summary["is_final"][0].as_py() and not process.mapping("exit"):
            return True
        if process.alive is None:  # it is on another host
            return time.time_ns() - (summary["ts_ns"][0].as_py() or 0) > HEARTBEAT_TIMEOUT_NS
        return not liveness.still_runs(process.pid, process.mapping("liveness"))

    def _has_new_facts(self) -> bool:
        """Such as a new process, its rank or its GPUs."""
        run = self._frame.run
        files = (p.files["facts"][-1] for p in run.processes if p.exit_state == "running" and "facts" in p.files)
        with contextlib.suppress(OSError):
            is_same = all(os.stat(file.path).st_size == file.size for file in files)
            return not is_same or any(self._names_in(folder) != names for folder, names in self._listed.items())
        return True

    @staticmethod
    def _names_in(folder: Path) -> set[str]:
        return {entry.name for entry in trace_files.entries(folder)}


def _may_be_restarted(process: Process) -> bool:
    if process.alive is None or (process.number("attempt") or 0) >= (process.number("max_restarts") or 0):
        return False
    launcher_started, own_start = start_ticks(process.number("parent_pid") or 0), process.mapping("liveness")
    return launcher_started is not None and launcher_started <= (own_start.get("start_ticks") or 0)
