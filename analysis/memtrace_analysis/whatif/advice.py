"""Try the usual ways to need less GPU memory, and keep those that help."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif import settings
from memtrace_analysis.whatif.changes import NO_CHANGES, Changes
from memtrace_analysis.whatif.changes.recompute import AUTOMATIC, patterns_in
from memtrace_analysis.whatif.predictor import Prediction, Predictor
from memtrace_analysis.whatif.whole_step import with_pending

_MIN_SAVING = 0.05  # of the peak; less is not worth a change
_SETTINGS = ("expandable_segments:True", "max_split_size_mb:128")
_SHARDS = 4  # to try for a job that has one rank
_ROOMY = 0.85  # of the GPU: a lower bound above this leaves little for the rest of the step
_LEAST_FROM_INPUTS = 0.2  # of the peak, for smaller inputs to be worth trying


class Advice(NamedTuple):
    text: str
    saves: int = 0  # off the peak that is allocated; for a setting of the allocator, off the one that is reserved
    is_enough: bool | None = None  # for the whole step
    is_tight: bool = False
    changes: Changes | None = None
    is_lower_bound: bool = False  # of the saving

    def __str__(self) -> str:
        if self.is_lower_bound and self.saves:
            return f"{self.text} (saves at least {format_size(self.saves)})"
        enough = {True: "", False: ", which is not enough", None: ", which may not be enough"}[self.is_enough]
        return f"{self.text} (saves {format_size(self.saves)}{enough})" if self.saves else self.text


def options(predictor: Predictor) -> list[Advice]:
    """Those that are likely to be enough come first. Among them, those that change no result do."""
    try:
        fits = predictor.unchanged.fits
    except MemtraceError:
        return []
    found = [*filter(None, [better_setting(predictor)]), *ways_to_shrink(predictor)]
    if fits is not False:
        return found
    if all(each.is_enough is False or each.is_tight for each in found):
        found += filter(None, [_combined(predictor, found)])
    return sorted(found, key=lambda each: (each.is_enough is False, not each.is_enough, each.is_tight))


def better_setting(predictor: Predictor) -> Advice | None:
    """The first with which the replay does not fail or, where it did not anyway, has a smaller cache."""
    with contextlib.suppress(MemtraceError):
        before = predictor.unchanged
        is_too_large = before.highest_allocated > (before.capacity.usable or math.inf)
        for setting in () if predictor.settings.expandable or is_too_large else _SETTINGS:
            changes = Changes(allocator=settings.with_option(predictor.recorded_settings, setting))
            after = predictor.predict(changes)
            saves = max((before.peak_reserved or 0) - (after.peak_reserved or 0), 0)
            if after.fits is not False and (before.fits is False or saves >= _MIN_SAVING * before.highest_allocated):
                text = f"set PYTORCH_CUDA_ALLOC_CONF={changes.allocator}"
                return Advice(text, saves, after.fits, _is_tight(after), changes)
    return None


def ways_to_shrink(predictor: Predictor) -> Iterator[Advice]:
    history, run = predictor.history, predictor.run
    trains = any(site.builds_graph for site in history.sites.values())
    if predictor.can_be_fused:
        yield from _replayed(predictor, "pass fused=True to the optimizer", Changes(optimizer="fused"))
    with contextlib.suppress(MemtraceError):
        if patterns := ", ".join(patterns_in(history, AUTOMATIC)[:4] if trains else ()):
            layers = "each layer of the model" if patterns == "model.*" else patterns
            yield from _replayed(predictor, f"use activation checkpointing on {layers}", Changes(checkpoint=AUTOMATIC))
    yield from _smaller_batch(predictor, trains) or _smaller_inputs(predictor)
    if trains:
        yield from _replayed(predictor, "use an 8-bit optimizer", Changes(optimizer="8bit"))
        ranks = len(run.ranks) + len(run.missing_ranks)
        shards = ranks if ranks > 1 else _SHARDS
        text = f"shard the model over {shards:,} GPUs with FSDP's fully_shard"
        yield from _replayed(predictor, text, Changes(shard=shards))


def _replayed(predictor: Predictor, text: str, changes: Changes) -> list[Advice]:
    with contextlib.suppress(MemtraceError):
        before, after = predictor.unchanged.highest_allocated, predictor.predict(changes)
        if (saves := before - after.highest_allocated) >= _MIN_SAVING * before:
            return [Advice(text, saves, after.fits, _is_tight(after), changes)]
    return []


def _is_tight(prediction: Prediction) -> bool:
    usable = prediction.capacity.usable
    return not prediction.fits and usable is not None and prediction.highest_allocated > _ROOMY * usable


def _smaller_batch(predictor: Predictor, trains: bool) -> list[Advice]:
    """Only a batch size that the user sets, and that the tensors are known to follow, is halved until it fits."""
    with contextlib.suppress(MemtraceError):
        recorded = predictor.batch(None).size
        size = recorded // 2
        while size > 1 and not _leaves_room(predictor, size):
            size //= 2
        accumulate = f", accumulating gradients over {-(-recorded // max(size, 1))} passes" if trains else ""
        text = f"lower the batch size from {recorded:,} to {size:,}{accumulate}"
        return _replayed(predictor, text, Changes(batch_size=size)) if size else []
    return []


def _leaves_room(predictor: Predictor, size: int) -> bool:
    """Where only a part of the step is known, the rest of it may need half as much again."""
    if (fits := predictor.predict(Changes(batch_size=size)).fits) is not None:
        return fits
    return not _is_tight(predictor.predict(Changes(batch_size=size + size // 2)))


def _smaller_inputs(predictor: Predictor) -> list[Advice]:
    whole = with_pending(predictor.whole_step.history, predictor.whole_step.pending)
    peak, state = whole.peak_bytes(), whole.without(lambda block: not block.is_state).peak_bytes()
    in_passes = whole.without(lambda block: block.is_state or block.site.phase not in ("forward", "backward"))
    if in_passes.peak_bytes() <= _LEAST_FROM_INPUTS * peak or state > (
        predictor.capacity(NO_CHANGES).usable or math.inf
    ):
        return []
    if any(loader.size == 1 for loader in predictor.loaders[:1]):
        return [Advice("use smaller samples")]
    return [Advice("give the model less at once: a lower batch size, or smaller inputs")]


def _combined(predictor: Predictor, found: list[Advice]) -> Advice | None:
    """The fewest of them, in order, that leave room together."""
    fields: dict[str, tuple[object, str]] = {}
    for each in found:
        given = asdict(each.changes) if each.changes and not each.changes.allocator else {}
        fields |= {name: (value, each.text) for name, value in given.items() if value}
        text = words.listed(text for _, text in fields.values())
        changes = Changes(**{name: value for name, (value, _) in fields.items()})  # type: ignore[arg-type]
        for together in _replayed(predictor, text, changes) if len(fields) > 1 else ():
            if together.is_enough is not False and not together.is_tight:
                return together
    return None
