"""Predictions for one process and GPU."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.errors import MemtraceError, NotRecorded
from memtrace_analysis.result import Row
from memtrace_analysis.whatif import doubts
from memtrace_analysis.whatif.allocator import Allocator
from memtrace_analysis.whatif.capacity import Capacity, capacity_of
from memtrace_analysis.whatif.changes import NO_CHANGES, Changes, batch, optimizer, recompute, sequence, shard, tuning
from memtrace_analysis.whatif.changes.resize import Resizable
from memtrace_analysis.whatif.expandable import new_allocator
from memtrace_analysis.whatif.history import RECORD_AGAIN, History, load_history
from memtrace_analysis.whatif.replay import Driver, Level, Script
from memtrace_analysis.whatif.scaling.flow import Flow
from memtrace_analysis.whatif.settings import Settings, parse
from memtrace_analysis.whatif.verification import Fidelity, verify
from memtrace_analysis.whatif.whole_step import Pending, WholeStep, whole_step, with_pending
from torch_memtrace.schema import Kind

_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_OPTIMIZERS = "SELECT options LIKE '%fused%' AS has_fused FROM optimizers WHERE process_id = $process_id"
_WIDEST_RANGE = 0.03  # of a peak, for the blocks whose growth is unknown; the replay's own error adds to it
LARGEST_BATCH = 1 << 31


@dataclass(frozen=True)
class Prediction:
    peak_allocated: int | None
    peak_reserved: int | None
    capacity: Capacity
    fits: bool | None
    at_least: bool  # the peaks are lower bounds
    highest_allocated: int  # if every block whose growth is unknown is as large as it can be
    doubt: str | None = None  # why it is a lower bound, or why `fits` is unknown, unless the trace is partial


class Predictor:
    """`device` is a row of whatif/devices.sql."""

    def __init__(self, database: Database, device: Row) -> None:
        self._database, self.device, self.run = database, device, database.run
        self._process = database.run.processes[device["process_id"]]
        self.loaders = batch.loaders_of(self._process)
        self.batch = functools.cache(self._batch)
        self.sequence = functools.cache(self._sequence)
        self.predict = functools.cache(self._predict)

    @functools.cached_property
    def history(self) -> History:
        return load_history(self._database, self.device)

    @functools.cached_property
    def whole_step(self) -> WholeStep:
        """What is replayed with changes."""
        pending = self._process.mapping("pending")
        sizes = (size if isinstance(size := pending.get(name), int) else 0 for name in Pending._fields)
        tunes = self._process.mapping("allocator").get("cudnn_benchmark") is True
        return whole_step(tuning.without_trials(self.history) if tunes else self.history, Pending(*sizes))

    @property
    def is_partial(self) -> bool:
        """The job's real peak could lie beyond what the trace shows."""
        device = self.device
        ended_early = device["exit_state"] in ("exception", "killed", "running") and (device["finished_steps"] or 0) < 2
        return bool(device["failure"] or ended_early or not device["complete"])

    @functools.cached_property
    def recorded_settings(self) -> str:
        variables = self._process.mapping("settings")
        found = (self._process.mapping("allocator").get("settings"), *map(variables.get, _VARIABLES))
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
        if not device["can_replay"] or not self.history.segments:
            raise NotRecorded(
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

    @functools.cached_property
    def embeddings_in_32_bits(self) -> set[str]:
        return {
            row["name"]
            for row in self._database.rows(load("whatif/trainer_embeddings"), process_id=self.device["process_id"])
        }

    @property
    def can_be_fused(self) -> bool:
        """Not every optimizer has that option. One that has yet to step is not known to lack it."""
        stepped = self._database.rows(_OPTIMIZERS, process_id=self.device["process_id"])
        return not stepped or any(row["has_fused"] for row in stepped)

    def capacity(self, changes: Changes) -> Capacity:
        settings = self.settings, self._settings(changes)
        return capacity_of(self.device, self.others, settings, changes.gpu, changes.gpu_memory)

    def recorded(self, changes: Changes = NO_CHANGES) -> Prediction:
        peaks, capacity = self.fidelity, self.capacity(changes)
        fits = False if self.device["failure"] else None if self.is_partial or capacity.usable is None else True
        if self.device["was_unlimited"] and not (changes.gpu or changes.gpu_memory):  # a dry run, after its OOM
            fits = False if peaks.peak_allocated > (capacity.usable or 0) else None
        return Prediction(
            peaks.peak_allocated, peaks.peak_reserved, capacity, fits, self.is_partial, peaks.peak_allocated
        )

    @property
    def unchanged(self) -> Prediction:
        """The whole step, of which the recorded peaks may show only a part."""
        return self.predict(NO_CHANGES)

    def _predict(self, changes: Changes) -> Prediction:
        """For a trace that is partial, `fits` is about its last step."""
        capacity, error = self.capacity(changes), doubts.error_of(changes, self.device, self.history)
        if changes.only_the_gpu and self._stays_within(capacity.times(1 - error - capacity.doubt)):
            return self.recorded(changes)
        resizable = self._resizable(changes)
        script, sizes = Script(resizable.history), resizable.at(self._scales(changes))
        play = functools.partial(self._play, script, changes)
        least = play(sizes.least, capacity)
        greatest = least if sizes.least == sizes.greatest else play(sizes.greatest, capacity)
        doubts.check_reserve(least, capacity)
        doubt = doubts.of_the_batch(self.batch(changes.recorded_batch_size), changes) if changes.batch_size else None
        if greatest.peak_allocated > (1 + _WIDEST_RANGE) * least.peak_allocated:
            doubt = doubts.unknown_growth(resizable.history, sizes)
            return Prediction(None, None, capacity, None, False, greatest.peak_allocated, doubt)
        at_least = bool(doubt or self.is_partial)
        usable, fits = capacity.usable, None
        is_clear = not error or least.peak_allocated > (usable or 0) * (1 + error)
        if least.failures and (is_clear or play(sizes.least, capacity.times(1 + error), True).failures):
            fits = False
        elif usable is not None and not doubt and self._shows_whole_steps:
            is_close = not self._surely_fits(script, changes, sizes.greatest, greatest)
            fits, doubt = (None, doubts.too_close(error, capacity)) if is_close else (True, None)
        if not doubt and self._omits_trials:
            at_least, doubt = True, tuning.NOTE
        return Prediction(
            least.peak_allocated, least.peak_reserved, capacity, fits, at_least, greatest.peak_allocated, doubt
        )

    def levels(self, changes: Changes) -> list[Level]:
        levels: list[Level] = []
        resizable = self._resizable(changes)
        sizes = resizable.at(self._scales(changes)).least
        Script(resizable.history).play(self._allocator(changes, self.capacity(changes)), sizes, levels=levels)
        return levels

    def largest_batch(self, changes: Changes) -> int:
        """One that fits, where a tenth more does not; 0 if none does. Whether that is known, `predict` says."""
        recorded = self.batch(changes.recorded_batch_size).size
        changes = replace(changes, batch_size=recorded)
        if self.capacity(changes).usable is None:
            raise MemtraceError("The trace does not show the GPU's capacity. Give it, as in --gpu-memory 40GiB.")
        resizable = self._resizable(changes)
        script = Script(resizable.history)

        def fits(size: int) -> bool:
            sizes = resizable.at(self._scales(replace(changes, batch_size=size))).greatest
            return size <= LARGEST_BATCH and self._surely_fits(script, changes, sizes)

        return _largest(functools.cache(fits), recorded)

    @property
    def _shows_whole_steps(self) -> bool:
        return self.whole_step.is_known if self.device["failure"] else not self.is_partial

    @property
    def _omits_trials(self) -> bool:
        return len(self.whole_step.history.blocks) < len(self.history.blocks)

    @property
    def _has_strides(self) -> bool:
        return any(tensor.layouts for tensor in self.history.tensors.values())

    @functools.cached_property
    def _flow(self) -> Flow:
        if not self._has_strides:
            raise NotRecorded(
                f"This trace lacks the shapes and strides that show what grows with the batch. {RECORD_AGAIN}"
            )
        return Flow(self.history, self.device["ordinal"])

    def _batch(self, recorded_size: int | None) -> batch.Batch:
        if not (recorded_size or self.loaders) and self._has_strides:
            raise MemtraceError(
                "The trace does not show the batch size, since no DataLoader had one. Give it with "
                "--recorded-batch-size N."
            )
        return batch.find_batch(self.history, self._flow, self.loaders, recorded_size)

    def _sequence(self, recorded_size: int | None) -> sequence.Sequence:
        return sequence.find_sequence(self._flow, self.batch(recorded_size) if recorded_size or self.loaders else None)

    def _surely_fits(self, script: Script, changes: Changes, sizes: list[int], played: Allocator | None = None) -> bool:
        """No request fails on the smallest GPU that may be meant, and the tensors leave room for the replay's error."""
        capacity = self.capacity(changes)
        least = capacity.times(1 - capacity.doubt)
        if played is None or capacity.doubt:
            played = self._play(script, changes, sizes, least, until_failure=True)
        error = doubts.error_of(changes, self.device, self.history)
        return not played.failures and played.peak_allocated <= (1 - error) * (least.usable or 0)

    def _stays_within(self, capacity: Capacity) -> bool:
        """The recorded run never ran short of memory, and would not on this GPU either."""
        had, reserved = self.capacity(NO_CHANGES).usable, self.fidelity.peak_reserved
        was_pressed = self.device["failure"] or (had is not None and reserved > 0.9 * had)
        return not (was_pressed or self._omits_trials) and reserved <= min(capacity.available, capacity.limit)

    def _scales(self, changes: Changes) -> list[float]:
        given = changes.recorded_batch_size
        scales = [changes.batch_size / self.batch(given).size] if changes.batch_size else []
        return scales + ([changes.sequence_length / self.sequence(given).length] if changes.sequence_length else [])

    def _resizable(self, changes: Changes) -> Resizable:
        history, given = self.whole_step.history, changes.recorded_batch_size
        growths = [self.batch(given).growth] if changes.batch_size else []
        if changes.sequence_length:
            found = self.sequence(given)
            history = sequence.of_one_length(history, found) if found.varies else history
            growths.append(found.growth)
        if changes.checkpoint:
            history = recompute.checkpointed(history, recompute.patterns_in(history, changes.checkpoint))
        history = with_pending(history, self.whole_step.pending)
        if changes.optimizer:
            wide = self.embeddings_in_32_bits if changes.optimizer == "8bit" else ()
            history = optimizer.with_optimizer(history, changes.optimizer, wide)
        if changes.shard and self.device["is_sharded"]:
            raise NotRecorded("The recorded job is sharded already. To try --shard, record it on one GPU, or with DDP.")
        return Resizable(shard.sharded(history, changes.shard) if changes.shard else history, growths)

    def _settings(self, changes: Changes) -> Settings:
        return parse(changes.allocator) if changes.allocator else self.settings

    def _allocator(self, changes: Changes, capacity: Capacity) -> Allocator:
        return new_allocator(self._settings(changes), Driver(self.fidelity.order), *capacity[:3])

    def _play(
        self, script: Script, changes: Changes, sizes: list[int], capacity: Capacity, until_failure: bool = False
    ) -> Allocator:
        return script.play(self._allocator(changes, capacity), sizes, until_failure)


def _largest(fits: Callable[[int], bool], start: int) -> int:
    """Fragmentation can let a larger one fit again, so the search goes on while a tenth more does."""
    low, high = 0, start
    while True:
        while fits(high):
            low, high = high, 4 * high
        while high - low > max(low // 100, 1):
            middle = (low + high) // 2
            low, high = (middle, high) if fits(middle) else (low, middle)
        high = max(low * 11 // 10, low + 1)
        if not fits(high):
            return low


def devices_of(database: Database, oom_id: int | None = None) -> list[Row]:
    """With `oom_id`, that OOM's process is as it would be if the job had ended there."""
    rows = database.run.with_process_names(database.cached_table(load("whatif/devices"), oom_id=oom_id).to_pylist())
    return [row | {"was_unlimited": bool(database.run.simulated.get("unlimited"))} for row in rows]
