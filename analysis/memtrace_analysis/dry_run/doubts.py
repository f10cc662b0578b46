"""Why a job that fitted in the steps that ran may still not fit."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from memtrace_analysis.dry_run.measurement import Load, Measurement
from memtrace_analysis.result import Row
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_size

_GUESS_FACTOR = 2  # how far off a balanced guess, as of the routing to experts, is taken to be at most
_LONGEST_RUN = 100_000  # steps
_SAME_SIZE = 0.02
_OTHER_ORDER = 0.1  # how much larger the largest batch of another epoch is taken to be at most
_RUN_IT_ALL = "--steps 0 runs the whole job"


class Doubt(NamedTuple):
    reason: str
    more_bytes: float = math.inf  # how much higher the peak could be


def doubts(run: Measurement, load: Load) -> list[Doubt]:
    """Those that could take more than the GPU has left."""
    found = [*_about_guesses(run, load)]
    if run.was_stopped:
        found += [*_about_batches(run, load), *_about_optimizers(run, load), *_about_growth(run, load)]
    alone = [doubt for doubt in found if doubt.more_bytes > load.headroom]
    return alone or (found if sum(doubt.more_bytes for doubt in found) > load.headroom else [])


def size_guesses(run: Measurement) -> list[Row]:
    return [guess for guess in run.execution.reported("guess") if guess["decides"] == "size"]


def least_allocated(run: Measurement, load: Load) -> int:
    """The peak, if each guessed size were too large."""
    if not (guesses := size_guesses(run)):
        return load.allocated
    if any(each["times_larger"] for each in guesses):  # a threshold could keep no row
        return load.state
    return (load.allocated + load.state) // _GUESS_FACTOR


def guessed_sizes(run: Measurement) -> str:
    places = words.listed(words.where(guess) or "an unknown line" for guess in size_guesses(run))
    return f"Sizes at {places} depend on values that were guessed, and the real ones could change the verdict."


def _about_guesses(run: Measurement, load: Load) -> Iterator[Doubt]:
    if guesses := size_guesses(run):
        factor = max(_GUESS_FACTOR, *(guess["times_larger"] or 0 for guess in guesses))
        yield Doubt(guessed_sizes(run), (factor - 1) * (load.allocated - load.state))


def _about_batches(run: Measurement, load: Load) -> Iterator[Doubt]:
    loaders = [loader for loader in run.execution.reported("loader") if loader["varies"]]
    for loader in loaders:
        varies = f"The lengths of the batches at {words.where(loader) or 'an unknown line'} vary"
        if not loader["is_complete"]:
            seen = f"{loader['batches']:,}"
            yield Doubt(f"{varies}, and only the first {seen} were searched for the largest; {_RUN_IT_ALL}.")
        elif not loader["largest_ran"]:
            yield Doubt(f"{varies}, and the largest, of shape {loader['largest']}, did not run; {_RUN_IT_ALL}.")
        elif run.execution.reported("world"):
            remedy = "Pad them to the longest that can occur, or run every rank with --gpus and torchrun"
            yield Doubt(f"{varies}, and a rank that did not run may get a larger one. {remedy}.")
        else:
            reason = f"{varies}, and another order of the samples may make a larger one."
            yield Doubt(reason, _OTHER_ORDER * (load.allocated - load.state))
    if any(loader["largest"] for loader in loaders):
        return
    for pid, steps in _steps_by_process(run).items():
        saved = [
            sum(row["bytes"] for row in run.activations if row["pid"] == pid and first <= row["step"] < end)
            for first, end in itertools.pairwise(step["trace_step"] or 0 for step in steps)
        ]
        saved = list(filter(None, saved))  # a CUDA graph that is replayed allocates nothing
        # Steps of several kinds can take turns, so any earlier one may be the match.
        if len(saved) > 1 and not any(math.isclose(each, saved[-1], rel_tol=_SAME_SIZE) for each in saved[:-1]):
            sizes = " and ".join(map(format_size, saved[-2:]))
            yield Doubt(
                f"The lengths or sizes of the batches vary: the last two steps saved {sizes} for backward. "
                f"A later one may be larger; {_RUN_IT_ALL}."
            )
            return


def _about_optimizers(run: Measurement, load: Load) -> Iterator[Doubt]:
    if run.steps < 2:
        reason = "The optimizer's state exists only from the second step on, which did not run; give --steps 2 or more."
        yield Doubt(reason, load.allocated * 2)
    for idle in run.execution.reported("idle_optimizer"):
        reason = f"The optimizer from {words.where(idle) or 'an unknown line'} had yet to step; give more --steps."
        yield Doubt(reason, 4 * idle["parameter_bytes"])  # gradients, two moments and a temporary


def _about_growth(run: Measurement, load: Load) -> Iterator[Doubt]:
    for steps in _steps_by_process(run).values():
        rises = [after["live_bytes"] - before["live_bytes"] for before, after in itertools.pairwise(steps[-3:])]
        if len(rises) == 2 and (rise := min(rises)) > 0:
            full = count(run.steps + max(load.headroom, 0) // rise, "step")
            reason = f"Memory grows by {format_size(rise)} in each step, which would fill the GPU after about {full}"
            yield Doubt(f"{reason}; --steps 30 shows what grows, and {_RUN_IT_ALL}.", rise * _LONGEST_RUN)
            return


def _steps_by_process(run: Measurement) -> dict[int, list[Row]]:
    steps = defaultdict(list)
    for report in run.execution.reported("step"):
        steps[report["pid"]].append(report)
    return steps
