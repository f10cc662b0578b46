"""A probe in Python: CUDA allocations with their stacks, read periodically from PyTorch's history."""

import _thread
import os
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any

import torch

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.outbox import Outbox
from torch_memtrace.common.guarding import ignoring
from torch_memtrace.environment import cuda_driver
from torch_memtrace.probe import known_frames
from torch_memtrace.probe.fallback.converter import Converter
from torch_memtrace.probe.fallback.history import History
from torch_memtrace.probe.fallback.sites import Sites, current_stack, roles_in
from torch_memtrace.probe.fallback.ticker import Ticker
from torch_memtrace.replay.block_sizes import BlockSizes

MISSING = {
    "ops": "fallback mode records no ops, modules, regions or threads, and no line in backward",
    "cpu_tensors": "fallback mode records CUDA tensors only",
    "context_lines": "fallback mode finds CUDA contexts only afterwards, without their call or size",
    "exact_sizes": "fallback mode estimates block sizes from requested ones, so a peak can be slightly low",
}
_TIME_SHARE = 10  # reading holds up the job, so it waits this many times as long as it took
_MAX_PENDING = 50_000


class FallbackProbe:
    def __init__(self) -> None:
        self._history = History(self._hand_over_history)
        self._allocations = False
        self._ticking_in: int | None = None  # a process id

    def reset(
        self,
        outbox: Outbox,
        clock_offset_ns: int,
        name_modules: Callable[[list[Any]], None],
        run_periodic_tasks: Callable[[], None],
        at_oom: Callable[[], None],
        scan_heap: Callable[[str], None],
        /,
    ) -> None:
        self._outbox, self._offset, self._run_periodic_tasks = outbox, clock_offset_ns, run_periodic_tasks
        self._reading = _thread.RLock()
        self._marks: deque[tuple[int, Callable[[int], None]]] = deque(maxlen=_MAX_PENDING)
        self._sites = Sites(outbox.tell)
        self._converter = Converter(self._sites, outbox)
        self._contexts: set[int] = set()
        self._steps = self._events_seen = self._checkpoint_served = 0
        self._next_read, self._must_resynchronise, self._is_reading = 0.0, False, False

    def start(self, allocations: bool, shapes: bool, /) -> None:
        self._allocations = allocations
        # Memory that is there already has no entries.
        self._must_resynchronise = torch.cuda.is_initialized()
        if not self._must_resynchronise:
            self._converter.checkpoint(self._now())

    def stop(self) -> None:
        with self._reading:
            if self._history.is_on and torch.cuda.is_initialized():
                self._read()
            self._history.turn_off()  # torch wants that done by the thread that turned it on

    def _hand_over_history(self) -> None:
        why = "the job called _record_memory_history, which fallback mode also needs, so it stopped recording"
        self._outbox.missing("cuda_allocations", why)
        with ignoring(Exception):  # this runs inside the job's own call
            self.stop()

    def stop_allocations(self) -> None:
        self._allocations = False
        self._history.turn_off()

    def attach_cuda(self) -> bool:
        if self._ticking_in != os.getpid():
            self._ticking_in = os.getpid()
            Ticker(lambda: self._run_periodic_tasks())
        if torch.cuda.get_allocator_backend() != "native":
            return False
        if self._allocations:
            # CUDA that is first used from C++ has allocated by the time that Python hears of it.
            self._must_resynchronise |= not self._history.is_on and self._history.has_reserved_memory()
            self._history.turn_on()
            if self._must_resynchronise:
                self._read()
        return True

    def catch_up(self) -> None:
        words = self._outbox.channel.words
        self._sites.may_define = not words[layout.STACKS_ARE_FULL]
        with self._reading:
            if self._is_reading:  # the ticker has interrupted it
                return
            if self._history.is_on and torch.cuda.is_initialized() and time.monotonic() > self._next_read:
                self._read()
            if self._checkpoint_served != words[layout.CHECKPOINT_ASKED]:
                self._checkpoint_served = words[layout.CHECKPOINT_ASKED]
                self._converter.checkpoint(self._now())

    def _read(self) -> None:
        with self._reading:
            try:
                self._is_reading = True
                self._read_new_entries()
            except BaseException:  # a signal's exception has cut it short, and the rest of those entries are gone
                self._must_resynchronise = True
                raise
            finally:
                self._is_reading = False

    def _read_new_entries(self) -> None:
        started, until = time.monotonic(), self._now()
        entries, whole, segments = self._history.read() or ([], True, None)
        self._converter.sizes = BlockSizes(self._history.settings)
        new_events = self._history.events_so_far() - self._events_seen
        self._events_seen += new_events
        if segments is not None and (self._must_resynchronise or not whole):
            self._outbox.channel.words[layout.DROPPED] += 0 if self._must_resynchronise else new_events
            self._apply_marks(until)
            self._converter.resynchronise(segments, new_events, until)
            entries = [entry for entry in entries if entry["action"] == "oom"][-1:]
            self._must_resynchronise = False
        to_our_clock = self._now() - time.time_ns()
        for entry in entries:
            ts_ns = entry["time_us"] * 1000 + to_our_clock
            self._apply_marks(ts_ns)
            self._converter.apply(entry, ts_ns)
        self._apply_marks(until)
        self._converter.send_events()
        self._converter.share_totals()
        self._next_read = time.monotonic() + _TIME_SHARE * (time.monotonic() - started)

    def _apply_marks(self, until_ns: int) -> None:
        while self._marks and self._marks[0][0] <= until_ns:
            ts_ns, apply = self._marks.popleft()
            apply(ts_ns)

    def _now(self) -> int:
        return time.monotonic_ns() + self._offset

    def step(self) -> None:
        self._steps = self._outbox.channel.words[layout.STEP] = self._steps + 1
        self._marks.append((self._now(), self._converter.finish_step))

    def label(self, tensor: int, category: int, owner: int, owned_like: int, /) -> bool:
        if tensor:
            self._marks.append((self._now(), partial(self._converter.label, tensor, category)))
        return True  # it cannot know yet

    def optimizer_depth(self) -> int:
        return roles_in(current_stack()).count(known_frames.OPTIMIZER_STEP)

    def here(self) -> int:
        return self._sites.intern(current_stack())

    def find_contexts(self) -> None:
        for device in range(cuda_driver.device_count()):
            if device not in self._contexts and cuda_driver.has_context(device):
                self._contexts.add(device)
                when = self._now(), self._now()
                row = *when, "context", None, device, *[None] * 3, self._steps, *[None] * 4
                self._outbox.put("driver_calls", *row)

    # What follows needs the native probe, and MISSING says so.

    def set_tag(self, tag: str, value: str, /) -> None: ...

    def name_module(self, module: object, places: list[str], /) -> None: ...

    def forget_module(self, address: int, reference: object, /) -> None: ...

    def in_eval_mode(self, references: list[Any], /) -> set[int]:
        return set()  # no module is ever named

    def wake_at_next_op(self, wake: Callable[[], None] | None, /) -> None: ...

    def notice_region(self, path_type: type[str], /) -> None: ...

    def tensor_bytes(self, tensor: int, /) -> int:
        return 0

    def tensor_shape(self, tensor: int, /) -> None: ...

    def locals_of(self, frame: object, /) -> list[tuple[str, Any]]:
        return []

    def ends_at_oom(self) -> bool:
        return False

    def has_gradient(self, tensor: int, /) -> bool:
        return False

    def code_of(self, thing: object, /) -> list[CodeType]:
        return []

    def scan_heap(self, *request: object) -> bool:
        return False

    def uses_cuda(self) -> bool:
        return False

    def on_gc(self, phase: str, info: dict[str, int], /) -> None: ...
