"""The tables `windows` and `site_totals` of a replayed history. A window ends only at a step."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from torch_memtrace.replay.address_space import Block

_TOTALS = ("floor_bytes", "floor_blocks", "live_bytes", "live_blocks", "allocations")


@dataclass(slots=True)
class _SiteTotals:
    live_bytes: int = 0
    live_blocks: int = 0
    floor_bytes: int = 0
    floor_blocks: int = 0
    allocations: int = 0
    reported: tuple[int, int] = (0, 0)


class Windows:
    """Each row has its keys in the order of its table's columns."""

    def __init__(self) -> None:
        self.windows: list[dict[str, Any]] = []
        self.site_totals: list[dict[str, Any]] = []
        self._sites: defaultdict[tuple[int, int], _SiteTotals] = defaultdict(_SiteTotals)
        self._ranges: dict[int, tuple[int, int]] = {}  # the lowest and highest total, by device
        self._window_id = 0
        self._next_step = 1

    def allocate(self, block: Block, *, older: bool = False) -> None:
        site = self._sites[block.device, block.site_id]
        site.live_bytes += block.bytes
        site.live_blocks += 1
        if older:
            site.floor_bytes, site.floor_blocks = site.live_bytes, site.live_blocks
        else:
            site.allocations += 1

    def free(self, block: Block) -> None:
        site = self._sites[block.device, block.site_id]
        site.live_bytes -= block.bytes
        site.live_blocks -= 1
        site.floor_bytes = min(site.floor_bytes, site.live_bytes)
        site.floor_blocks = min(site.floor_blocks, site.live_blocks)

    def observe(self, device: int, allocated: int) -> None:
        lowest, peak = self._ranges.get(device, (allocated, allocated))
        self._ranges[device] = (min(lowest, allocated), max(peak, allocated))

    def end_step(self, ts_ns: int, seq: int, step: int, allocated: dict[int, int], reserved: dict[int, int]) -> None:
        if step < self._next_step:
            return
        self._next_step = step + max(step // 64, 1)
        end = {"window_id": self._window_id, "ts_ns": ts_ns, "seq": seq, "step": step, "at_step": True}
        for device, (lowest, peak) in self._ranges.items():
            levels = {"floor_bytes": lowest, "peak_bytes": peak, "live_bytes": allocated[device]}
            self.windows.append({**end, "device": device, **levels, "reserved_bytes": reserved[device]})
        self._ranges = {device: (total, total) for device, total in allocated.items()}
        for (device, site_id), site in self._sites.items():
            if (site.floor_bytes, site.floor_blocks) != site.reported:
                site.reported = (site.floor_bytes, site.floor_blocks)
                totals = {name: getattr(site, name) for name in _TOTALS}
                self.site_totals.append({"window_id": self._window_id, "device": device, "site_id": site_id, **totals})
            site.floor_bytes, site.floor_blocks = site.live_bytes, site.live_blocks
        self._window_id += 1
