"""Reads PyTorch's own allocation history, which belongs to the user as soon as they ask for it."""

import threading
from collections.abc import Callable
from typing import Any

import torch

from torch_memtrace.common.patching import Function, around

Entry = dict[str, Any]

_RING = 20_000  # entries a device. Every read converts them all while it holds the GIL
_TAIL, _CLOCK_ERROR_US = 16, 200
_reading = threading.local()


def _mark(entry: Entry) -> tuple[Any, ...]:
    return entry["time_us"], entry["action"], entry.get("addr"), entry["size"]


class History:
    def __init__(self, on_taken_over: Callable[[], None]) -> None:
        self.is_on = False
        self.settings: dict[str, Any] = {}  # the allocator's
        self._taken_over = False
        self._configure = torch.cuda.memory._record_memory_history
        self._tails: dict[int, tuple[int, list[tuple[Any, ...]]]] = {}
        self._counters: list[Any] = []

        # There is one configuration for the process, and the last caller wins.
        @around(torch.cuda.memory, "_record_memory_history")
        def hand_over(original: Function, *args: Any, **kwargs: Any) -> Any:
            on_taken_over()
            self.turn_off()
            self._taken_over = True
            return original(*args, **kwargs)

        # A snapshot with stacks imports inductor. That takes seconds, and could come in the middle of the job's own.
        @around(torch, "__getattr__")
        def hide_inductor(original: Function, name: str) -> Any:
            if name == "_inductor" and getattr(_reading, "now", False):
                raise AttributeError(name)
            return original(name)

    def turn_on(self) -> None:
        if not self.is_on and not self._taken_over:
            self._configure("all", context="alloc", stacks="python", max_entries=_RING)
            self.is_on, self._tails, self._counters = True, {}, []

    def turn_off(self) -> None:
        if self.is_on:
            self.is_on = False
            self._configure(None)

    def read(self) -> tuple[list[Entry], bool, list[Entry]] | None:
        """New entries in order of time, whether none was lost, and the segments now. None if nothing happened."""
        counters = [self._counts(device) for device in range(torch.cuda.device_count())]
        if counters == self._counters:
            return None
        self._counters = counters
        _reading.now = True
        try:
            snapshot = torch.cuda.memory._snapshot()
        finally:
            _reading.now = False
        fresh, whole, self.settings = [], True, snapshot.get("allocator_settings", {})
        for device, ring in enumerate(snapshot["device_traces"]):
            start = self._resume_at(device, ring)
            whole &= start is not None
            fresh += [entry | {"device": device} for entry in ring[start:] if entry["action"] != "snapshot"]
            self._tails[device] = len(ring), [_mark(entry) for entry in ring[-_TAIL:]]
        return sorted(fresh, key=lambda entry: entry["time_us"]), whole, snapshot["segments"]

    def has_reserved_memory(self) -> bool:
        return any(self._counts(device)[2] for device in range(torch.cuda.device_count()))

    def events_so_far(self) -> int:
        return sum(counts[0] + counts[1] for counts in self._counters)

    def _resume_at(self, device: int, ring: list[Entry]) -> int | None:
        """Reading does not consume the ring, and clearing it would lose what other threads add meanwhile."""
        length, tail = self._tails.get(device, (0, []))
        if len(ring) < _RING:
            return length
        # Times are converted anew for each snapshot and come out a little different, so the nearest match wins.
        shapes, wanted = [_mark(entry)[1:] for entry in ring], [mark[1:] for mark in tail]
        ends = [
            (abs(ring[end - 1]["time_us"] - tail[-1][0]), end)
            for end in range(len(tail), len(ring) + 1)
            if tail and shapes[end - 1] == wanted[-1] and shapes[end - len(tail) : end] == wanted
        ]
        return min(ends)[1] if ends and min(ends)[0] < _CLOCK_ERROR_US else None

    @staticmethod
    def _counts(device: int) -> tuple[int, ...]:
        stats = torch._C._cuda_memoryStats(device)  # the public function says nothing while CUDA is starting
        blocks, reserved = stats["allocation"]["all"], stats["reserved_bytes"]["all"]
        return blocks["allocated"], blocks["freed"], reserved["current"], stats["num_ooms"]
