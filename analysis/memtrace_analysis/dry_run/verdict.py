"""Decides whether a command fits, with as few runs as that takes.

It fits if it runs with the upper estimate of what lies outside PyTorch's allocator, and it does not if it runs out of
memory with the lower one. So the allocator itself shows what it can do by releasing its cache.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from memtrace_analysis.dry_run import doubts, runner
from memtrace_analysis.dry_run.failures import why_no_answer
from memtrace_analysis.dry_run.measurement import Load, Measurement, measure
from memtrace_analysis.dry_run.request import Request
from memtrace_analysis.dry_run.watcher import progress
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_size


@dataclass(frozen=True)
class Verdict:
    fits: bool | None
    reasons: list[str]
    run: Measurement  # the one whose figures and trace are shown
    has_failed: bool = False  # that run ended early, so its peaks are lower bounds


class Runs:
    """The runs of one command. Each is made when it is first needed."""

    def __init__(self, request: Request, scratch: Path) -> None:
        self.request, self._scratch = request, scratch
        self.made: dict[tuple[bool, bool], Measurement] = {}

    def get(self, upper: bool = True, unlimited: bool = False) -> Measurement:
        if (upper, unlimited) not in self.made:
            execution = runner.execute(self.request, self.request.machine(upper, unlimited), self._scratch)
            self.made[upper, unlimited] = measure(self.request, execution)
        return self.made[upper, unlimited]


def judge(runs: Runs) -> Verdict:
    first = runs.get()
    if not first.ran_out or first.unsupported:
        return without_oom(runs.request, first)
    progress("it ran out of memory; running it again with no limit, to see how much it needs")
    whole = runs.get(upper=False, unlimited=True)
    failure = why_no_answer(runs.request, whole)
    shown, is_partial = whole if whole.loads else first, bool(failure) or whole.ran_out
    if whole.loads and not whole.ran_out and (lowest := _with_lower_estimate(runs, whole)):
        return Verdict(None, [_within_estimate(lowest.loads[0]), *failure], lowest, is_partial)
    if first.execution.status == 0 and not (first.failure or whole.steps):
        needs = format_size(shown.loads[0].allocated if shown.loads else None)
        caught = f"It caught the error and exited normally, so it may have recovered. With no limit it takes {needs}."
        return Verdict(None, [_where_it_ran_out(first), caught], shown, is_partial)
    if doubts.size_guesses(first) and all(
        doubts.least_allocated(shown, load) + load.outside_low <= load.capacity for load in shown.loads
    ):
        return Verdict(None, [_where_it_ran_out(first), doubts.guessed_sizes(shown)], shown, is_partial)
    later = ["With no limit it did not finish either, so it may need more.", *failure] if is_partial else []
    return Verdict(False, [_where_it_ran_out(first), *later], shown, is_partial)


def _with_lower_estimate(runs: Runs, whole: Measurement) -> Measurement | None:
    """A run that fits with it, if there is one. `whole` had no limit."""
    if any(load.allocated + load.outside_low > load.capacity for load in whole.loads):
        return None
    if all(load.reserved + load.outside_low <= load.capacity for load in whole.loads):
        return whole
    progress("it is close; running it again with the lower estimate of what lies outside the allocator")
    lowest = runs.get(upper=False)
    return lowest if lowest.loads and not lowest.ran_out else None


def without_oom(request: Request, run: Measurement) -> Verdict:
    if reasons := why_no_answer(request, run):
        return Verdict(None, reasons, run, has_failed=True)
    for load in run.loads:
        if load.headroom < 0:
            return Verdict(None, [_within_estimate(load)], run)
        if found := doubts.doubts(run, load):
            return Verdict(None, [doubt.reason for doubt in found], run)
    recovered = [f"{_where_it_ran_out(run)} It caught the error and went on."] if run.ooms else []
    return Verdict(True, recovered, run)


def _within_estimate(load: Load) -> str:
    low, high = format_size(load.outside_low), format_size(load.outside_high + load.workspace)
    return (
        f"The margin is within the estimate of what lies outside PyTorch's allocator: it fits if the context and the"
        f" libraries take {low}, but not if they take {high}."
    )


def _where_it_ran_out(run: Measurement) -> str:
    if not run.ooms:
        return "It ran out of memory outside PyTorch's allocator."
    oom = run.ooms[0]
    step = f", after {count(oom['step'], 'optimizer step')}" if oom["step"] else ""
    return f"It ran out of memory in {words.call_site(oom)}{step}."
