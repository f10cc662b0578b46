"""Try the usual ways to need less GPU memory, and keep those that help."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.whatif import settings
from memtrace_analysis.whatif.changes.calls import numbered, repeated_patterns
from memtrace_analysis.whatif.changes.recompute import AUTOMATIC
from memtrace_analysis.whatif.predictor import Changes, Predictor

_MIN_SAVING = 0.05  # of the peak; less is not worth a change
_SETTINGS = ("expandable_segments:True", "max_split_size_mb:128")
_SHARDS = 4  # to try for a job that has one rank


class Advice(NamedTuple):
    text: str
    saves: int  # off the peak that is allocated; for a setting of the allocator, off the one that is reserved
    is_enough: bool  # nothing fails in the part of the job that was recorded


def better_setting(predictor: Predictor) -> Advice | None:
    """The first that gets past the failure or, where there is none, shrinks the cache."""
    with contextlib.suppress(MemtraceError):
        before = predictor.recorded()
        for setting in () if predictor.settings.expandable else _SETTINGS:
            combined = settings.with_option(predictor.recorded_settings, setting)
            after = predictor.predict(Changes(allocator=combined))
            saves = before.peak_reserved - after.peak_reserved
            if not after.fails and (before.fails or saves >= _MIN_SAVING * before.peak_reserved):
                return Advice(f"set PYTORCH_CUDA_ALLOC_CONF={combined}", max(saves, 0), True)
    return None


def ways_to_shrink(predictor: Predictor, ranks: int, changes_batch: bool = True) -> list[Advice]:
    """Of those that can be replayed: the ones that are enough, then the others, each with the least intrusive first."""
    found = []
    for text, changes in _candidates(predictor, ranks, changes_batch):
        with contextlib.suppress(MemtraceError):
            before, after = predictor.recorded(), predictor.predict(changes)
            if (saves := before.peak_allocated - after.peak_allocated) >= _MIN_SAVING * before.peak_allocated:
                found.append(Advice(text, saves, not after.fails))
    return sorted(found, key=lambda advice: not advice.is_enough)


def modules_reached(predictor: Predictor) -> tuple[int, int] | None:
    """Where the first forward pass failed: how many of the model's numbered modules had begun, and their number."""
    history = predictor.history
    if history.failure is None or any(site.phase == "backward" for site in history.sites.values()):
        return None
    running = numbered({block.site.module for block in history.blocks if block.site.phase == "forward"})
    owning = numbered({block.owner for block in history.blocks if block.category == "parameter"})
    return (len(running & owning), len(owning)) if running & owning and owning - running else None


def _candidates(predictor: Predictor, ranks: int, changes_batch: bool) -> Iterator[tuple[str, Changes]]:
    history = predictor.history
    trains = any(site.builds_graph for site in history.sites.values())
    yield "pass fused=True to the optimizer", Changes(optimizer="fused")
    with contextlib.suppress(MemtraceError):
        if changes_batch and (size := _smaller_batch(predictor)):
            recorded = predictor.batch().size
            accumulate = f", accumulating gradients over {-(-recorded // size)} passes" if trains else ""
            yield f"lower the batch size from {recorded:,} to {size:,}{accumulate}", Changes(batch_size=size)
    if trains:
        patterns = ", ".join(repeated_patterns(history)[:4])
        layers = "each layer of the model" if patterns == "*" else patterns  # a Sequential's layers have no name
        yield f"use activation checkpointing on {layers}", Changes(checkpoint=AUTOMATIC)
        yield "use an 8-bit optimizer", Changes(optimizer="8bit")
        shards = ranks if ranks > 1 else _SHARDS
        yield f"shard the model over {shards:,} GPUs with FSDP's fully_shard", Changes(shard=shards)


def _smaller_batch(predictor: Predictor) -> int:
    """Half, or the largest smaller fraction that gets past the failure and leaves memory for the modules yet to run."""
    recorded, (reached, blocks) = predictor.batch().size, modules_reached(predictor) or (1, 1)
    size = recorded // 2
    while size > 1 and size > recorded * reached / blocks / 2:
        size //= 2
    if size > 1 and predictor.predict(Changes(batch_size=size)).fails:
        fitting = predictor.largest_batch(Changes())
        while size > max(fitting, 1) and fitting:
            size //= 2
    return size
