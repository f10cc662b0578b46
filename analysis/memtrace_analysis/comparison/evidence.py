"""Why a trace may be unable to show that a job is within bounds. It can still show that it is not."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from memtrace_analysis import sqltext
from memtrace_analysis.comparison.pairs import Row
from memtrace_analysis.questions.layout import whose
from memtrace_analysis.units import name_ranks

if TYPE_CHECKING:
    from memtrace_analysis.database import Database

_ALLOCATIONS = r"allocations|cuda_allocations|paused|disk|history"
_ON_THE_HOST = r".*\b(?:host|CPU memory|cpu_\w+)\b.*"
# What, if a process lists it as not recorded, hides a kind of finding.
_HIDDEN_BY = {
    "leak": r"steps",
    "stray_context": r".*\bcontexts\b.*",
    "process_overhead": r".*\bcontexts\b.*|nvml",
    "communicator_overhead": r".*\bcontexts\b.*|nvml",
    "foreign_process": r".*\bcontexts\b.*|nvml|gpu_processes",
    "collective_mismatch": r".*\bcollectives\b.*",
    "host_duplicate": _ON_THE_HOST,
    "host_growth": _ON_THE_HOST,
    "shm_pressure": _ON_THE_HOST,
    "pinned_memory": _ON_THE_HOST,
}
_SEEN_WITHOUT_THE_PROBE = frozenset({"oom", "fragmentation", "leak", "spike", "rank_imbalance"})
_NEED_THE_PROBE = frozenset({"gc_retained", "unused_graph", "host_duplicate", "rpc_retained", "unsharded_state"})


def lacking(database: Database, *, kinds: frozenset[str] = frozenset(), peaks: bool = False) -> list[str]:
    """Reasons to doubt a clean result: for any check, for one on `peaks`, and for one on `kinds` of finding."""
    processes = database.rows(sqltext.load("comparison/evidence"))
    hidden = "|".join([_ALLOCATIONS, *(_HIDDEN_BY[kind] for kind in sorted(kinds) if kind in _HIDDEN_BY)])
    doubts: dict[str, Callable[[Row], object]] = {
        "the trace of {} is still being written": lambda process: process["exit_state"] == "running",
        "the last moments of {} were lost to a kill": lambda process: process["exit_state"] == "killed",
        "files of {} are damaged": lambda process: process["damaged_files"],
        "a higher peak of {} could lie in missing events": lambda process: peaks and process["inexact"],
        "the imported file of {} cannot show that kind of finding": lambda process: (
            process["mode"] == "imported" and kinds - _SEEN_WITHOUT_THE_PROBE - set(_HIDDEN_BY)
        ),
        "that kind of finding needs the probe, which {} lacked": lambda process: (
            process["mode"] == "fallback" and kinds & _NEED_THE_PROBE
        ),
    }
    reasons = [f"the trace lacks {name_ranks(database.run.missing_ranks)}"] if database.run.missing_ranks else []
    for reason, applies in doubts.items():
        if affected := [process for process in processes if applies(process)]:
            reasons.append(reason.format(whose(affected)))
    for entry in dict.fromkeys(entry for process in processes for entry in process["missing"] or ()):
        what, _, why = entry.partition(": ")
        if re.fullmatch(hidden, what):
            affected = [process for process in processes if entry in (process["missing"] or ())]
            reasons.append(f"not recorded for {whose(affected)}: {what} ({why})")
    return reasons
