"""Why a trace may be unable to show that a job is within bounds. It can still show that it is not."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from memtrace_analysis import sqltext
from memtrace_analysis.comparison.pairs import Row
from memtrace_analysis.questions.layout import whose
from memtrace_analysis.units import name_ranks

if TYPE_CHECKING:
    from memtrace_analysis.database import Database

# What, if a process lists it as not recorded, leaves its allocations unknown.
_ALLOCATIONS = ("allocations", "cuda_allocations", "paused", "disk", "history")


def lacking(database: Database, peaks: bool) -> list[str]:
    """Reasons to doubt a clean result, of a check on `peaks` or on findings."""
    processes = database.rows(sqltext.load("comparison/evidence"))
    doubts: dict[str, Callable[[Row], object]] = {
        "the trace of {} is still being written": lambda process: process["exit_state"] == "running",
        "the last moments of {} were lost to a kill": lambda process: process["exit_state"] == "killed",
        "files of {} are damaged": lambda process: process["damaged_files"],
        "a higher peak of {} could lie in missing events": lambda process: peaks and process["inexact"],
    }
    reasons = [f"the trace lacks {name_ranks(database.run.missing_ranks)}"] if database.run.missing_ranks else []
    for reason, applies in doubts.items():
        if affected := [process for process in processes if applies(process)]:
            reasons.append(reason.format(whose(affected)))
    for entry in dict.fromkeys(entry for process in processes for entry in process["missing"] or ()):
        what, _, why = entry.partition(": ")
        if what in _ALLOCATIONS:
            affected = [process for process in processes if entry in (process["missing"] or ())]
            reasons.append(f"not recorded for {whose(affected)}: {what} ({why})")
    return reasons
