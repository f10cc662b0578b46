"""The `windows` and `site_totals` of an imported process. They end only at steps that the file really shows."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from torch_memtrace.replay.address_space import Block


@dataclass(slots=True)
class _Held:
    live_bytes: int = 0
    live_blocks: int = 0
    floor_bytes: int = 0
    floor_blocks: int = 0
    allocations: int = 0
    reported: tuple[int, int] = (0, 0)


class Windows:
    def __init__(self) -> None:
        self.windows: list[dict[str, Any]] = []
        self.site_totals: list[dict[str, Any]] = []
        self._held: defaultdict[tuple[int, int], _Held] = defaultdict(_Held)
        self._ranges: dict[int, tuple[int, int]] = {}  # the lowest and highest total, by device
        self._window_id = 0
        self._next_step = 1

    def hold(self, block: Block, *, older: bool = False) -> None:
        held = self._held[block.device, block.site_id]
        held.live_bytes += block.bytes
        held.live_blocks += 1
        if older:
            held.floor_bytes, held.floor_blocks = held.live_bytes, held.live_blocks
        else:
            held.allocations += 1

    def release(self, block: Block) -> None:
        held = self._held[block.device, block.site_id]
        held.live_bytes -= block.bytes
        held.live_blocks -= 1
        held.floor_bytes = min(held.floor_bytes, held.live_bytes)
        held.floor_blocks = min(held.floor_blocks, held.live_blocks)

    def observe(self, device: int, allocated: int) -> None:
        floor, peak = self._ranges.get(device, (allocated, allocated))
        self._ranges[device] = (min(floor, allocated), max(peak, allocated))

    def end_step(self, ts_ns: int, seq: int, step: int, allocated: dict[int, int], reserved: dict[int, int]) -> None:
        if step < self._next_step:
            return
        self._next_step = step + max(step // 64, 1)
        end = {"window_id": self._window_id, "ts_ns": ts_ns, "seq": seq, "step": step, "at_step": True}
        for device, (floor, peak) in self._ranges.items():
            levels = {"floor_bytes": floor, "peak_bytes": peak, "live_bytes": allocated[device]}
            self.windows.append({**end, **levels, "device": device, "reserved_bytes": reserved[device]})
        self._ranges = {device: (total, total) for device, total in allocated.items()}
        for (device, site_id), held in self._held.items():
            if (held.floor_bytes, held.floor_blocks) != held.reported:
                held.reported = (held.floor_bytes, held.floor_blocks)
                totals = {name: getattr(held, name) for name in _Held.__slots__}
                self.site_totals.append({**totals, "window_id": self._window_id, "device": device, "site_id": site_id})
            held.floor_bytes, held.floor_blocks = held.live_bytes, held.live_blocks
        self._window_id += 1
