"""Finds the largest value that fits. The peaks of the runs so far say where to try next."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from pathlib import Path

from memtrace_analysis.dry_run import runner
from memtrace_analysis.dry_run.request import Request
from memtrace_analysis.dry_run.verdict import Runs, Verdict, judge, without_oom

_LONGEST_JUMP = 16  # times the last value: a far larger batch takes host memory and time
_UNLIMITED_RUNS = 3


@dataclass(frozen=True)
class Largest:
    value: int | None
    verdict: Verdict  # of that value, or of the lowest if none fits
    next_reason: str | None  # why the next value is not the answer; None if there is no next


def search(request: Request, low: int, high: int, scratch: Path) -> Largest:
    fitting: tuple[int, Verdict] | None = None
    too_large, reason = high + 1, None
    fullness: dict[int, float] = {}  # by value: the tensors' peak as a share of what they can have
    value, misses = low, 0
    while True:
        runs = Runs(request.with_value(value), scratch)
        runner.progress(f"trying {value:,}: {shlex.join(runs.request.command)}")
        verdict = _try(runs, is_near=len(fullness) >= _UNLIMITED_RUNS)
        for run in runs.made.values():
            if run.loads and not (run.ran_out or run.execution.status):
                load = run.loads[0]
                fullness[value] = load.allocated / max(load.allocated + load.headroom, 1)
        if verdict and verdict.fits:
            fitting = value, verdict
        elif fitting is None:
            verdict = verdict or judge(runs)
            if not verdict.fits:
                return Largest(None, verdict, None)
            fitting = value, verdict
        else:
            too_large, reason = value, " ".join(verdict.reasons) if verdict else "It runs out of memory."
            misses += value not in fullness or fullness[value] <= 1
        if too_large - fitting[0] == 1:
            return Largest(*fitting, reason)
        value = next_value(fullness, fitting[0], too_large, misses)


def _try(runs: Runs, is_near: bool) -> Verdict | None:
    """None if it runs out of memory. Far from the limit, a run with none says that too, and by how much."""
    if not is_near:
        run = runs.get(unlimited=True)
        if any(load.allocated + load.outside_high > load.capacity for load in run.loads):
            return None
        if all(load.reserved + load.outside_high <= load.capacity for load in run.loads) and not run.ran_out:
            return without_oom(runs.request, run)
    return None if runs.get().ran_out else without_oom(runs.request, runs.get())


def next_value(fullness: dict[int, float], fitting: int, too_large: int, misses: int) -> int:
    """Strictly between the two. `misses` counts the values that failed below where the tensors fill the GPU.

    The cache makes the limit somewhat lower than that point, so each miss steps down further, as far as the middle.
    """
    (near, near_share), *others = sorted(fullness.items(), key=lambda point: abs(point[1] - 1))
    estimate = max(fitting + 1, near / near_share)  # a lower bound, while there is a fixed part
    if others and (slope := (near_share - others[0][1]) / (near - others[0][0])) > 0:
        estimate = near + (1 - near_share) / slope
    elif others:
        estimate = too_large
    middle = (fitting + too_large) // 2
    if misses:
        estimate = max(middle, too_large - max(2 ** (misses - 1), too_large * 2**misses // 64))
    elif too_large in fullness and len(fullness) > 2 * _UNLIMITED_RUNS:  # the peak is far from a straight line
        estimate = middle
    return max(fitting + 1, min(int(estimate), too_large - 1, _LONGEST_JUMP * max(fitting, 1)))
