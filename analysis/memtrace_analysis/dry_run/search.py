"""Finds the largest value that fits. It ends with a run on each side of the limit."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from pathlib import Path

from memtrace_analysis.dry_run.bracket import Bracket
from memtrace_analysis.dry_run.request import Request
from memtrace_analysis.dry_run.verdict import Runs, Verdict, judge, without_oom
from memtrace_analysis.dry_run.watcher import progress


@dataclass(frozen=True)
class Largest:
    value: int | None
    verdict: Verdict  # of that value, or of the lowest if none fits
    next_reason: str | None = None  # why the next value is not the answer, if it is in the range


def search(request: Request, low: int, high: int, scratch: Path) -> Largest:
    bracket, best, reason = Bracket(low, high), None, None
    value = bracket.next_value()
    while True:
        runs = Runs(request.with_value(value), scratch)
        progress(f"trying {value:,}: {shlex.join(runs.request.command)}")
        verdict = _try(runs, bracket.is_far(value))
        if value == low and not (verdict and verdict.fits) and not (verdict := verdict or judge(runs)).fits:
            return Largest(None, verdict)
        if verdict and verdict.fits:
            best = verdict
        else:
            reason = " ".join(verdict.reasons) if verdict else "It runs out of memory, or comes too close to tell."
        bracket.add(value, bool(verdict and verdict.fits), _fullness(runs))
        if best and bracket.is_closed:
            return Largest(bracket.fitting, best, reason)
        # What is not about size, such as an error in the script, shows with the lowest value too.
        value = low if verdict and not best else bracket.next_value()


def _try(runs: Runs, is_far: bool) -> Verdict | None:
    """None if it runs out of memory. Far from the limit, a run with none says that too, and by how much."""
    if is_far:
        run = runs.get(unlimited=True)
        if any(load.allocated + load.outside_high > load.capacity for load in run.loads):
            return None
        if all(load.reserved + load.outside_high <= load.capacity for load in run.loads) and not run.ran_out:
            return without_oom(runs.request, run)
    return None if runs.get().ran_out else without_oom(runs.request, runs.get())


def _fullness(runs: Runs) -> float | None:
    for run in runs.made.values():
        if (
            run.loads
            and not (run.execution.status or run.failure)
            and not any(event["event"] == "oom" for event in run.execution.log)
        ):
            return max(load.reserved / max(load.capacity - load.outside_high, 1) for load in run.loads)
    return None
