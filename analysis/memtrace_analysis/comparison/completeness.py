"""Why a trace may be unable to show that a job is within a limit. It can still show that it is over one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.engine.trace_notes import name_processes
from memtrace_analysis.findings.requirements import lacks
from memtrace_analysis.result import Row
from memtrace_analysis.text.units import name_ranks
from memtrace_analysis.text.words import where, whose

# What, if a process lists it as not recorded, leaves its allocations unknown.
_ANYWHERE = ("allocations", "paused", "disk", "history")
_BY_DEVICE = {"cuda": ("cuda_allocations", "cuda_blocks"), "cpu": ("cpu_tensors",), "pinned": ("pinned_blocks",)}


def death(database: Database) -> str | None:
    """How the job died, if it is known that it did."""
    dead = [process for process in _processes(database) if process["died"]]
    if not dead:
        return None
    first = dead[0]
    alike = [process for process in dead if all(process[key] == first[key] for key in ("exit_type", "reported"))]
    line = f" at {where(first)}" if first["file"] else ""
    return f"the job died: {whose(alike)} ended with {first['exit_type'] or first['reported'] or 'an exception'}{line}"


def lacking(database: Database, peaks: bool, devices: Sequence[str] = ()) -> list[str]:
    """Why the trace cannot pass a check on findings, or one on the `peaks` of `devices`."""
    processes = [process for process in _processes(database) if process["counts"]]
    tests: dict[str, Callable[[Row], object]] = {
        "the trace of {} is still being written": lambda process: process["exit_state"] == "running",
        # With no status, a trace that was copied while the job ran looks the same.
        "the trace of {} lacks its end, because the process was killed": lambda process: (
            process["exit_state"] == "killed"
        ),
        "it is unknown how {} ended": lambda process: (
            process["exit_state"] == "unknown" and process["mode"] != "imported"
        ),
        "the trace of {} ends at an OOM": lambda process: process["ends_at_oom"],
        "files of {} are damaged": lambda process: process["damaged_files"],
        "events of {} are missing, and could hide a higher peak": lambda process: peaks and process["inexact"],
    }
    reasons = [f"the trace lacks {name_ranks(database.run.missing_ranks)}"] if database.run.missing_ranks else []
    if any(process.mapping("bundle").get("lacks_processes") for process in database.run.processes):
        reasons.append("the bundle leaves out processes to fit its size limit")
    for reason, applies in tests.items():
        if affected := [process for process in processes if applies(process)]:
            reasons.append(reason.format(whose(affected)))
    return reasons + _unrecorded(database, devices)


def _processes(database: Database) -> list[Row]:
    return database.run.with_process_names(database.rows(load("comparison/completeness")))


def _unrecorded(database: Database, devices: Sequence[str]) -> list[str]:
    processes = database.run.processes
    kinds = {device.partition(":")[0] for device in devices} or {
        "cuda" if any(p.uses_gpus for p in processes) else "cpu"
    }
    keys = [*_ANYWHERE, *(key for kind, needed in _BY_DEVICE.items() if kind in kinds for key in needed)]
    affected = defaultdict(list)
    for process in processes:
        for key in keys:
            if lacks(process, key):
                affected[f"{key} ({process.mapping('missing')[key]})"].append(process)
    return [f"not recorded for {name_processes(members)}: {what}" for what, members in affected.items()]
