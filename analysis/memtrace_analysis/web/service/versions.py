"""Whether a running job has changed, judged from its files' sizes alone, so that polling is cheap."""

from __future__ import annotations

import hashlib
import math
import time

from memtrace_analysis.readers.runs import Run

_RARE_TABLES = ("ooms", "driver_calls", "censuses", "groups")
_BUSY_TABLES = ("events", "collectives", "collective_ends", "rpc_calls")
_SAMPLES_SECONDS = 30  # samples come whether or not the job does anything
_FINDINGS_SECONDS = 60
_FINDINGS_GROWTH = 1.5


def of_page(run: Run) -> str:
    """It changes when the page has something new to show."""
    return _digest(run, [_size(run, table) for table in _BUSY_TABLES], _SAMPLES_SECONDS)


def of_findings(run: Run) -> str:
    """It changes when a new diagnosis is worth its cost: at a failure, or once the events have grown by half."""
    return _digest(run, int(math.log(_size(run, "events") + 1, _FINDINGS_GROWTH)), _FINDINGS_SECONDS)


def _digest(run: Run, progress: object, seconds: int) -> str:
    states = [(str(process.directory), process.exit_state) for process in run.processes]
    first_ns = min((process.started_ns for process in run.processes), default=0)
    period = (time.time_ns() - first_ns) // (seconds * 10**9) if run.running else None
    parts = run.attempt, states, [_size(run, table) for table in _RARE_TABLES], progress, period
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]


def _size(run: Run, table: str) -> int:
    return sum(file.size for process in run.processes for file in process.files.get(table, []))
