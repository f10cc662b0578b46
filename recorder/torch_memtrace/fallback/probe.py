"""A probe in Python: CUDA allocations with their stacks, read in arrears from PyTorch's history."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from torch_memtrace.fallback.history import History
from torch_memtrace.fallback.replay import Replay
from torch_memtrace.fallback.sites import Sites, current_stack, landmarks_of
from torch_memtrace.probe import landmarks
from torch_memtrace.probe.interface import Drained
from torch_memtrace.sources import driver

MISSING = {
    "ops": "fallback mode records no ops, modules, regions or threads, and no line in backward",
    "cpu_tensors": "fallback mode records CUDA tensors only",
    "context_lines": "fallback mode finds CUDA contexts only afterwards, without their call or size",
    "exact_sizes": "fallback mode works out block sizes from requested ones, so a peak can be slightly low",
}
_TIME_SHARE = 10  # reading holds the GIL, so it waits this many times as long as it took
_MOST_PENDING = 50_000


class FallbackProbe:
    def __init__(self) -> None:
        self._history = History(self._step_aside)
        self._allocations = False
        self.reset(0, lambda modules: None)

    def reset(self, clock_offset_ns: int, name_modules: Callable[[list[Any]], None], /) -> None:
        self._offset = clock_offset_ns
        self._woken, self._reading = threading.Event(), threading.RLock()
        self._notes: deque[tuple[str, tuple[Any, ...]]] = deque()
        self._marks: deque[tuple[int, Callable[[int], None]]] = deque(maxlen=_MOST_PENDING)
        self._sites = Sites(self._note)
        self._replay = Replay(self._sites, self._note)
        self._contexts: set[int] = set()
        self._steps = self._dropped = self._events_seen = 0
        self._next_read, self._must_resynchronise = 0.0, False

    def start(self, allocations: bool, shapes: bool, /) -> None:
        self._allocations = allocations
        # Memory that is there already has no entries.
        self._must_resynchronise = torch.cuda.is_initialized()
        if not self._must_resynchronise:
            self._replay.checkpoint(self._now())

    def stop(self) -> None:
        with self._reading:
            if self._history.is_on and torch.cuda.is_initialized():
                self._read()
            self._history.turn_off()  # torch wants that done by the thread that turned it on

    def _step_aside(self) -> None:
        why = "the job called _record_memory_history, which fallback mode also needs, so it stepped aside"
        self._note("missing", "cuda_allocations", why)
        with contextlib.suppress(Exception):  # this runs inside the job's own call
            self.stop()

    def stop_allocations(self) -> None:
        self._allocations = False
        self._history.turn_off()

    def stop_defining_stacks(self) -> None:
        self._sites.may_define = False

    def attach_cuda(self) -> bool:
        if torch.cuda.get_allocator_backend() != "native":
            return False
        if self._allocations:
            # CUDA that is first used from C++ has allocated by the time that Python hears of it.
            self._must_resynchronise |= not self._history.is_on and self._history.has_reserved_memory()
            self._history.turn_on()
            if self._must_resynchronise:
                self._read()
        return True

    def drain(self, wait_s: float, /) -> Drained:
        self._woken.wait(wait_s)
        self._woken.clear()
        with self._reading:
            if self._history.is_on and torch.cuda.is_initialized() and time.monotonic() > self._next_read:
                self._read()
            batches = self._replay.take()
        notes = [self._notes.popleft() for _ in range(len(self._notes))]
        return notes, batches, self._replay.ledger.seq, self._steps, self._dropped, False

    def _read(self) -> None:
        with self._reading:
            started, until = time.monotonic(), self._now()
            entries, whole, segments = self._history.read() or ([], True, None)
            new_events = self._history.events_so_far() - self._events_seen
            self._events_seen += new_events
            if segments is not None and (self._must_resynchronise or not whole):
                self._dropped += 0 if self._must_resynchronise else new_events
                self._apply_marks(until)
                self._replay.resynchronise(segments, new_events, until)
                entries = [entry for entry in entries if entry["action"] == "oom"][-1:]
                self._must_resynchronise = False
            to_our_clock = self._now() - time.time_ns()
            for entry in entries:
                ts_ns = entry["time_us"] * 1000 + to_our_clock
                self._apply_marks(ts_ns)
                self._replay.apply(entry, ts_ns)
            self._apply_marks(until)
            self._next_read = time.monotonic() + _TIME_SHARE * (time.monotonic() - started)

    def _apply_marks(self, until_ns: int) -> None:
        while self._marks and self._marks[0][0] <= until_ns:
            ts_ns, apply = self._marks.popleft()
            apply(ts_ns)

    def _note(self, table: str, *row: Any) -> None:
        if len(self._notes) < _MOST_PENDING:
            self._notes.append((table, row))

    def _now(self) -> int:
        return time.monotonic_ns() + self._offset

    def wake(self) -> None:
        self._woken.set()

    def checkpoint(self) -> None:
        with self._reading:
            self._replay.checkpoint(self._now())

    def step(self) -> None:
        self._steps += 1
        self._marks.append((self._now(), self._replay.finish_step))

    def label(self, tensor: int, category: int, owner: int, owned_like: int, /) -> bool:
        if tensor:
            self._marks.append((self._now(), partial(self._replay.ledger.label, tensor, category)))
        return True  # it cannot know yet

    def optimizer_depth(self) -> int:
        return landmarks_of(current_stack()).count(landmarks.OPTIMIZER_STEP)

    def here(self) -> int:
        return self._sites.intern(current_stack())

    def find_contexts(self) -> None:
        for device in range(driver.device_count()):
            if device not in self._contexts and driver.has_context(device):
                self._contexts.add(device)
                when = self._now(), self._now()
                self._note("driver_calls", *when, "context", None, device, *[None] * 3, self._steps, *[None] * 4)

    # What follows needs the native probe, and MISSING says so.

    def set_tag(self, tag: str, value: str, /) -> None: ...

    def name_module(self, module: object, name: str, /) -> None: ...

    def forget_module(self, address: int, reference: object, /) -> None: ...

    def cpu_bytes(self) -> int | None:
        return None

    def uses_cuda(self) -> bool:
        return False

    def on_gc(self, phase: str, info: dict[str, int], /) -> None: ...
