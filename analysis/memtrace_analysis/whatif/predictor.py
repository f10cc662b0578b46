"""Predictions for one process and GPU."""

import functools
import math
from dataclasses import dataclass, replace
from fractions import Fraction

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.result import Row
from memtrace_analysis.whatif.allocator import Allocator
from memtrace_analysis.whatif.changes import batch, optimizer, recompute, sequence, shard
from memtrace_analysis.whatif.expandable import new_allocator
from memtrace_analysis.whatif.history import History, load_history
from memtrace_analysis.whatif.replay import Driver, Level, Script
from memtrace_analysis.whatif.settings import Settings, parse
from memtrace_analysis.whatif.verification import Fidelity, verify
from torch_memtrace.schema import Kind

_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_MARGIN_PARTS = 50  # the largest batch is lowered by this part of itself, for the model's error
LARGEST_BATCH = 1 << 31


@dataclass(frozen=True)
class Changes:
    batch_size: int | None = None
    recorded_batch_size: int | None = None
    allocator: str | None = None
    gpu_memory: int | None = None
    checkpoint: str | None = None
    optimizer: str | None = None
    shard: int | None = None
    sequence_length: int | None = None


@dataclass(frozen=True)
class Prediction:
    peak_allocated: int
    peak_reserved: int
    capacity: int | None
    usable: int | None  # how much of that the allocator can use
    fails: bool


class Predictor:
    """`device` is a row of whatif/devices.sql."""

    def __init__(self, database: Database, device: Row) -> None:
        self._database, self.device = database, device
        self._batches: dict[int | None, batch.Batch] = {}

    @functools.cached_property
    def history(self) -> History:
        return load_history(self._database, self.device)

    @property
    def is_partial(self) -> bool:
        """The job's real peak could lie beyond what the trace shows."""
        device = self.device
        ended_early = device["exit_state"] in ("exception", "killed", "running") and (device["finished_steps"] or 0) < 2
        return bool(device["failure"] or ended_early or not device["complete"])

    @functools.cached_property
    def recorded_settings(self) -> str:
        process = self._database.run.processes[self.device["process_id"]]
        variables = process.mapping("settings")
        found = (process.mapping("allocator").get("settings"), *map(variables.get, _VARIABLES))
        return next((text for text in found if isinstance(text, str) and text), "")

    @functools.cached_property
    def settings(self) -> Settings:
        try:
            known = parse(self.recorded_settings)
        except MemtraceError:  # the unchanged replay shows whether that matters
            known = Settings()
        is_mapped = any(row.kind in (Kind.SEGMENT_MAP, Kind.LIVE_MAPPING) for row in self.history.segments)
        return replace(known, expandable=is_mapped)

    @functools.cached_property
    def fidelity(self) -> Fidelity:
        device = self.device
        if device["lacks_blocks"] or not self.history.segments:
            raise MemtraceError(
                f"The trace lacks the allocator's segments or some of its blocks on {device['device']}, so it "
                "cannot be replayed. Record the job with TORCH_MEMTRACE=1, or give a snapshot with its history."
            )
        return verify(self.history, self.settings, device["total_bytes"])

    @property
    def is_exact(self) -> bool:
        return not self.fidelity.misplaced and self.fidelity.peak_reserved >= (self.device["peak_reserved"] or 0)

    @functools.cached_property
    def others(self) -> Row:
        rows = self._database.rows(load("whatif/others"), **{key: self.device[key] for key in ("gpu_id", "process_id")})
        return rows[0] if rows else dict.fromkeys(("overhead_bytes", "peer_bytes", "foreign_bytes"))

    def batch(self, recorded_size: int | None = None) -> batch.Batch:
        if recorded_size not in self._batches:
            self._batches[recorded_size] = batch.find_batch(self.history, recorded_size)
        return self._batches[recorded_size]

    def recorded(self) -> Prediction:
        return self._prediction(self.fidelity, Changes(), self.settings, self.device["failure"] is not None)

    def predict(self, changes: Changes) -> Prediction:
        if replace(changes, gpu_memory=None) == Changes() and self._stays_within(changes):
            return self._prediction(self.fidelity, changes, self.settings, fails=False)
        played = self._play(changes)
        return self._prediction(played, changes, played.settings, played.failures > 0)

    def levels(self, changes: Changes) -> list[Level]:
        levels: list[Level] = []
        self._play(changes, levels)
        return levels

    def largest_batch(self, changes: Changes) -> int:
        """One that fits, where a tenth more does not; 0 if none does. Fragmentation can let a larger one fit again."""
        if min(self._bounds(changes, self.settings)[1:]) == math.inf:
            raise MemtraceError("The trace does not show the GPU's capacity. Give it, as in --gpu-memory 40GiB.")
        history, recorded = self._edited(changes, scales=True), self.batch(changes.recorded_batch_size).size
        if not any(block.degree for block in history.blocks):
            raise MemtraceError(f"Nothing in the trace has a batch of {recorded}. Check --recorded-batch-size.")
        script = Script(history)

        @functools.cache
        def fits(size: int) -> bool:
            allocator = self._allocator(changes)
            return size <= LARGEST_BATCH and not script.play(allocator, Fraction(size, recorded), True).failures

        low, high = 0, recorded
        while True:
            while fits(high):
                low, high = high, 4 * high
            while high - low > max(low // 100, 1):
                middle = (low + high) // 2
                low, high = (middle, high) if fits(middle) else (low, middle)
            safe = low - low // _MARGIN_PARTS
            high = max(safe * 11 // 10, low + 1)
            if not fits(high):
                return safe if not safe or fits(safe) else low

    def _prediction(self, peaks: Fidelity | Allocator, changes: Changes, chosen: Settings, fails: bool) -> Prediction:
        capacity, *bounds = self._bounds(changes, chosen)
        usable = None if min(bounds) == math.inf else int(min(bounds))
        return Prediction(peaks.peak_allocated, peaks.peak_reserved, capacity, usable, fails)

    def _play(self, changes: Changes, levels: list[Level] | None = None) -> Allocator:
        script = Script(self._edited(changes, scales=changes.batch_size is not None))
        scale = Fraction(changes.batch_size, self.batch(changes.recorded_batch_size).size) if changes.batch_size else 1
        return script.play(self._allocator(changes), Fraction(scale), levels=levels)

    def _stays_within(self, changes: Changes) -> bool:
        """The recorded run never ran short of memory, and would not on this GPU either."""
        usable = [min(self._bounds(each, self.settings)[1:]) for each in (Changes(), changes)]
        was_pressed = self.device["failure"] or self.fidelity.peak_reserved > 0.9 * usable[0]
        return not was_pressed and self.fidelity.peak_reserved <= usable[1]

    def _edited(self, changes: Changes, scales: bool) -> History:
        history = self.batch(changes.recorded_batch_size).history if scales or changes.sequence_length else self.history
        if changes.checkpoint:
            history = recompute.checkpointed(history, recompute.patterns_in(history, changes.checkpoint))
        if changes.sequence_length:
            history = sequence.with_length(history, self.batch(changes.recorded_batch_size), changes.sequence_length)
        if changes.optimizer:
            history = optimizer.with_optimizer(history, changes.optimizer)
        if changes.shard and self.device["is_sharded"]:
            raise MemtraceError(
                "The recorded job is sharded already. To try --shard, record it on one GPU, or with DDP."
            )
        return shard.sharded(history, changes.shard) if changes.shard else history

    def _allocator(self, changes: Changes) -> Allocator:
        chosen = parse(changes.allocator) if changes.allocator else self.settings
        capacity, usable, limit = self._bounds(changes, chosen)
        return new_allocator(chosen, Driver(self.fidelity.order), capacity, usable, limit)

    def _bounds(self, changes: Changes, chosen: Settings) -> tuple[int | None, float, float]:
        """The GPU's capacity, what the driver would give of it, and the process's own limit."""
        device, others = self.device, self.others
        total, ours = device["total_bytes"], (others["overhead_bytes"] or 0) + (others["peer_bytes"] or 0)
        capacity = changes.gpu_memory or total
        if changes.gpu_memory:
            usable: float = changes.gpu_memory - ours - (device["driver_bytes"] or 0)
        else:
            usable = device["usable_bytes"] or (total - ours - (others["foreign_bytes"] or 0) if total else math.inf)
            if not (device["failure"] or self._database.run.simulated.get("unlimited")):  # it did have this much
                usable = max(usable, device["peak_reserved"] or 0)
        limit = math.inf
        if device["limit_bytes"] and self.settings.fraction == 1:
            limit = device["limit_bytes"] * (capacity / total if total else 1)
        if chosen.fraction < 1 and capacity:
            limit = min(limit, chosen.fraction * capacity)
        return capacity, max(usable, 0), limit


def devices_of(database: Database, oom_id: int | None = None) -> list[Row]:
    """With `oom_id`, that OOM's process is as it would be if the job had ended there."""
    return database.run.with_process_names(database.cached_table(load("whatif/devices"), oom_id=oom_id).to_pylist())
