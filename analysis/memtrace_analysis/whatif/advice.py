"""Try the usual ways to need less GPU memory, and keep those that help."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif import settings
from memtrace_analysis.whatif.changes import Changes
from memtrace_analysis.whatif.changes.recompute import AUTOMATIC, patterns_in
from memtrace_analysis.whatif.predictor import Predictor

_MIN_SAVING = 0.05  # of the peak; less is not worth a change
_SETTINGS = ("expandable_segments:True", "max_split_size_mb:128")
_SHARDS = 4  # to try for a job that has one rank
_UNSEEN_PART = 1.5  # a batch is advised only if so many times its size stays within a step's lower bound
_LEAST_FROM_INPUTS = 0.2  # of the peak, for smaller inputs to be worth trying


class Advice(NamedTuple):
    text: str
    saves: int | None = None  # off the peak that is allocated; for a setting of the allocator, off the reserved one
    is_enough: bool | None = None  # for the whole step

    def __str__(self) -> str:
        enough = {True: "", False: ", which is not enough", None: ", which may not be enough"}[self.is_enough]
        return f"{self.text} (saves {format_size(self.saves)}{enough})" if self.saves else self.text


def better_setting(predictor: Predictor) -> Advice | None:
    """The first with which the replay does not fail or, where it did not anyway, has a smaller cache."""
    with contextlib.suppress(MemtraceError):
        before = predictor.unchanged
        for setting in () if predictor.settings.expandable else _SETTINGS:
            combined = settings.with_option(predictor.recorded_settings, setting)
            after = predictor.predict(Changes(allocator=combined))
            saves = max(before.peak_reserved - after.peak_reserved, 0)
            if after.fits is not False and (predictor.device["failure"] or saves >= _MIN_SAVING * before.peak_reserved):
                return Advice(f"set PYTORCH_CUDA_ALLOC_CONF={combined}", saves, after.fits)
    return None


def ways_to_shrink(predictor: Predictor) -> list[Advice]:
    """In order of what they cost: those that change no result come before those that do."""
    found = []
    for text, changes in _candidates(predictor):
        if changes is None:
            found.append(Advice(text))
        elif advice := _replayed(predictor, text, changes):
            found.append(advice)
    return found


def _replayed(predictor: Predictor, text: str, changes: Changes) -> Advice | None:
    with contextlib.suppress(MemtraceError):
        before, after = predictor.unchanged.peak_allocated, predictor.predict(changes)
        if (saves := before - after.highest_allocated) >= _MIN_SAVING * before:
            return Advice(text, saves, after.fits)
    return None


def _candidates(predictor: Predictor) -> Iterator[tuple[str, Changes | None]]:
    history, run = predictor.history, predictor.run
    trains = any(site.builds_graph for site in history.sites.values())
    yield "pass fused=True to the optimizer", Changes(optimizer="fused")
    with contextlib.suppress(MemtraceError):
        patterns = ", ".join(patterns_in(history, AUTOMATIC)[:4]) if trains else ""
        layers = "each layer of the model" if patterns == "*" else patterns  # a Sequential's layers have no name
        yield from [(f"use activation checkpointing on {layers}", Changes(checkpoint=AUTOMATIC))] if trains else ()
    yield from _smaller_batch(predictor, trains)
    if trains:
        yield "use an 8-bit optimizer", Changes(optimizer="8bit")
        ranks = len(run.ranks) + len(run.missing_ranks)
        shards = ranks if ranks > 1 else _SHARDS
        yield f"shard the model over {shards:,} GPUs with FSDP's fully_shard", Changes(shard=shards)


def _smaller_batch(predictor: Predictor, trains: bool) -> Iterator[tuple[str, Changes | None]]:
    """It gives figures only for a batch size that the user sets, and that the tensors are known to follow."""
    with contextlib.suppress(MemtraceError):
        recorded = predictor.batch(None).size
        size = recorded // 2
        while size > 1 and not _leaves_room(predictor, size):
            size //= 2
        if size and _replayed(predictor, "", Changes(batch_size=size)):
            accumulate = f", accumulating gradients over {-(-recorded // size)} passes" if trains else ""
            yield f"lower the batch size from {recorded:,} to {size:,}{accumulate}", Changes(batch_size=size)
            return
    history = predictor.whole_step.history
    in_model = history.without(lambda block: block.is_state or block.site.phase not in ("forward", "backward"))
    if in_model.peak_bytes() >= _LEAST_FROM_INPUTS * history.peak_bytes() > 0:
        is_one = any(loader.size == 1 for loader in predictor.loaders[:1])
        yield "use shorter or smaller samples" if is_one else "give the model less at a time, such as a smaller batch", None


def _leaves_room(predictor: Predictor, size: int) -> bool:
    fits = predictor.predict(Changes(batch_size=size)).fits
    if fits is None:
        return predictor.predict(Changes(batch_size=round(size * _UNSEEN_PART))).fits is not False
    return fits
