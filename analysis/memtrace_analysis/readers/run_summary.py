"""A run as one row of a list of runs."""

from __future__ import annotations

from typing import Any

from memtrace_analysis.readers.runs import Run
from memtrace_analysis.text import units

_WORST_FIRST = ("running", "exception", "killed", "unknown", "stopped", "clean")


def exit_state(run: Run) -> str:
    states = [p.exit_state for p in run.processes if p.does_work or p.parent is None]
    return min(states or ["unknown"], key=_WORST_FIRST.index)


def describe_run(run: Run) -> dict[str, Any]:
    started_ns = min(process.started_ns for process in run.processes)
    return {
        "path": units.plain(run.path),
        "label": run.label,
        "script": run.script,
        "started_ns": started_ns,
        "duration_ns": max(process.last_seen_ns for process in run.processes) - started_ns,
        "ranks": run.ranks,
        "missing_ranks": run.missing_ranks,
        "hosts": len({process.host for process in run.processes}),
        "attempts": len(run.attempts),
        "exit_state": exit_state(run),
        "simulated": bool(run.simulated),
        "disk_bytes": run.disk_bytes,
    }
