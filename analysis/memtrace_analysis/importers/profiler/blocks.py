"""Pair a profile's allocations with its frees, and work out what was there before it began."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from memtrace_analysis.importers import values
from memtrace_analysis.importers.history import Event, History, Mark
from memtrace_analysis.importers.profiler.events import OUT_OF_MEMORY, TraceEvent
from memtrace_analysis.importers.sites import Site
from torch_memtrace.replay.address_space import Block
from torch_memtrace.schema import CPU, UNKNOWN, Kind

_CPU_TYPE, _GPU_TYPES = 0, (1, 6)  # c10::DeviceType. PyTorch calls AMD's GPUs cuda too


@dataclass
class _Device:
    live: defaultdict[int, list[Block]] = field(default_factory=lambda: defaultdict(list))
    older: list[Block] = field(default_factory=list)  # freed in the profile, allocated before it
    opening_totals: tuple[int | None, int | None] | None = None
    net_bytes: int = 0
    peak: tuple[int, int] = (0, 0)  # the highest stated total, and net_bytes then


class ProfiledBlocks:
    def __init__(self, history: History) -> None:
        self._history = history
        self._devices: defaultdict[int, _Device] = defaultdict(_Device)

    def add(self, event: TraceEvent, site: Site) -> None:
        arguments, history = event.arguments, self._history
        device_type = values.count(arguments.get("Device Type"), "an event's Device Type")
        if device_type != _CPU_TYPE and device_type not in _GPU_TYPES:
            history.missing["other devices"] = "only CPU, NVIDIA and AMD memory is read"
            return
        device = CPU if device_type == _CPU_TYPE else values.ordinal(arguments.get("Device Id"))
        change: Any = arguments.get("Bytes")
        size = values.count(abs(change) if type(change) is int else None, "an event's Bytes")
        allocated = values.optional_count(arguments.get("Total Allocated"), 1 << 50)
        reserved = None if device == CPU else values.optional_count(arguments.get("Total Reserved"), 1 << 50)
        address = values.optional_count(arguments.get("Addr"), 1 << 62)
        block = Block(device, UNKNOWN if address is None else address, size, thread=event.thread)
        state = self._devices[device]
        if change == 0:
            return
        if event.name == OUT_OF_MEMORY:
            kind: Kind | Mark = Mark.OOM
            block.requested_bytes, change = size, 0
        else:
            kind = Kind.ALLOC if change > 0 else Kind.FREE
            values.size(size, "an event's Bytes")  # only a failed request can be absurdly large
            if address is None:
                history.missing["addresses"] = "each free is paired with the latest block of its size"
        if state.opening_totals is None:
            state.opening_totals = (None if allocated is None else max(allocated - change, 0), reserved)
        state.net_bytes += change
        if allocated is not None and allocated > state.peak[0]:
            state.peak = (allocated, state.net_bytes)
        candidates = state.live[-size if address is None else address]
        if kind != Kind.FREE:
            block.phase, block.site_id = site.phase, history.sites.site_id(site)
            if kind == Kind.ALLOC:
                candidates.append(block)
        elif candidates and candidates[-1].bytes == size:
            block = candidates.pop()
        else:
            block.thread = 0
            state.older.append(block)
        if kind == Kind.FREE:
            block.freed_phase = site.phase
        history.events.append(Event(event.ts_ns, kind, block, allocated, reserved))

    def add_opening_state(self) -> None:
        """Call this once every event has been added."""
        history = self._history
        for device, state in self._devices.items():
            allocated, reserved = state.opening_totals or (None, None)
            history.opening.append(Event(0, Kind.CHECKPOINT, Block(device, 0, 0), allocated, reserved))
            history.opening.extend(Event(0, Kind.LIVE_BLOCK, block) for block in state.older)
            known = sum(block.bytes for block in state.older)
            if allocated is None:
                history.missing["totals"] = "only blocks that were allocated or freed during the profile count"
                continue
            if allocated > known:
                history.opening.append(Event(0, Kind.LIVE_BLOCK, Block(device, UNKNOWN, allocated - known)))
            if allocated:
                history.missing["earlier history"] = (
                    "memory allocated before the profile has no stack, and what is never freed counts as one block"
                )
            if state.peak[0] and state.peak[0] != max(allocated, known) + state.peak[1]:
                history.missing["some threads"] = (
                    "the profiler missed allocations, so the blocks do not add up to the peak"
                )
