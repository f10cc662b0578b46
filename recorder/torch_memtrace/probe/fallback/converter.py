"""Turns history entries, steps and labels into what the native probe would have queued."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import torch

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.outbox import Outbox
from torch_memtrace.common.codes import UNKNOWN, Kind
from torch_memtrace.environment import cuda_driver
from torch_memtrace.probe.fallback.history import Entry
from torch_memtrace.probe.fallback.live_blocks import Device, LiveBlocks
from torch_memtrace.probe.fallback.sites import Sites
from torch_memtrace.replay.address_space import Block
from torch_memtrace.replay.block_sizes import BlockSizes

_SEGMENT_KINDS = {
    "segment_alloc": Kind.SEGMENT_ALLOC,
    "segment_free": Kind.SEGMENT_FREE,
    "segment_map": Kind.SEGMENT_MAP,
    "segment_unmap": Kind.SEGMENT_UNMAP,
}


def _limit(device: int) -> int | None:
    """From set_per_process_memory_fraction."""
    fraction = torch._C._cuda_getMemoryFraction(device)
    return round(fraction * capacity) if fraction < 1 and (capacity := cuda_driver.capacity(device)) else None


class Converter:
    def __init__(self, sites: Sites, outbox: Outbox) -> None:
        self.live = LiveBlocks()
        self.sizes = BlockSizes({})
        self._sites, self._outbox, self._note = sites, outbox, outbox.put
        self._numbers: dict[object, int] = {}
        self._windows, self._next_window_step = 0, 1
        self._at_window: dict[tuple[int, int], set[int]] = {}
        self._floors: dict[tuple[int, int], tuple[int, int]] = {}
        self._allocations: Counter[tuple[int, int]] = Counter()

    def apply(self, entry: Entry, ts_ns: int) -> None:
        live, index, action = self.live, entry["device"], entry["action"]
        if action == "alloc":
            live.free(index, entry["addr"], ts_ns)
            span, device = self._span(entry, entry["addr"], 0, entry["size"], ts_ns), live.devices[index]
            span.bytes = self.sizes.of(span, device.space, device.blocks)
            live.alloc(span)
            self._allocations[index, span.site_id] += 1
        elif action == "free_requested":
            live.free(index, entry["addr"], ts_ns)
        elif action in _SEGMENT_KINDS:
            span = self._span(entry, entry["addr"], entry["size"], entry["size"], ts_ns)
            live.segment(_SEGMENT_KINDS[action], span)
        elif action == "oom":
            self._oom(index, entry, ts_ns)

    def resynchronise(self, segments: list[Entry], lost_events: int, ts_ns: int) -> None:
        """After a gap, take the allocator's state as it is. A block that is still there keeps its history."""
        self.send_events()
        live, before = self.live, dict(self.live.devices)
        live.seq += lost_events
        live.devices.clear()
        for segment in segments:
            index, address = segment["device"], segment["address"]
            kind = Kind.SEGMENT_MAP if segment.get("is_expandable") else Kind.SEGMENT_ALLOC
            live.segment(kind, self._span(segment, address, segment["total_size"], segment["total_size"], ts_ns))
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    span = self._span(
                        segment | {"frames": ()} | block, address, block["size"], block["requested_size"], ts_ns
                    )
                    old = before.get(index, Device()).blocks.at(address)
                    is_same = old and (old.site_id, old.requested_bytes) == (span.site_id, span.requested_bytes)
                    live.alloc(replace(old, bytes=span.bytes) if old and is_same else span)
                address += block["size"]
        live.rows.clear()
        self.checkpoint(ts_ns)

    def checkpoint(self, ts_ns: int) -> None:
        self.send_events()
        self.live.ts_ns = self.live.ts_ns or ts_ns
        self._send_checkpoint("events", UNKNOWN, sorted(self.live.devices) or [0])

    def finish_step(self, ts_ns: int) -> None:
        self.live.step += 1
        if self.live.step >= self._next_window_step:
            self._next_window_step += max(1, self.live.step // 64)
            self._close_window(ts_ns)

    def _close_window(self, ts_ns: int) -> None:
        """A site's minimum is estimated from its blocks that lived through the whole window."""
        live, by_site = self.live, dict[tuple[int, int], list[Block]]()
        for index, device in live.devices.items():
            levels = device.floor, device.window_peak, device.blocks.total_bytes, device.space.reserved_bytes
            self._note("windows", self._windows, ts_ns, live.seq, live.step, True, index, *levels)
            device.floor = device.window_peak = device.blocks.total_bytes
            for span in device.blocks:
                by_site.setdefault((index, span.site_id), []).append(span)
        for key in by_site.keys() | self._floors.keys():
            spans = by_site.get(key, [])
            old = [span for span in spans if span.allocation_id in self._at_window.get(key, ())]
            floor = (sum(span.bytes for span in old), len(old))
            if floor != self._floors.get(key, (0, 0)):
                self._floors[key] = floor
                now = sum(span.bytes for span in spans), len(spans), self._allocations[key]
                self._note("site_totals", self._windows, *key, *floor, *now)
        self._at_window = {key: {span.allocation_id for span in spans} for key, spans in by_site.items()}
        self._windows += 1

    def _oom(self, index: int, entry: Entry, ts_ns: int) -> None:
        live, device = self.live, self.live.devices[index]
        live.ts_ns = max(live.ts_ns, ts_ns)
        where = live.ts_ns, live.seq, live.step, index, self._site(entry.get("frames", ()))
        state = device.blocks.total_bytes, device.space.reserved_bytes, device.largest_free(), entry.get("device_free")
        self._note("ooms", *where, self._number("stream", entry["stream"]), entry["size"], *state, _limit(index), None)
        self._send_checkpoint("oom", index, [index])

    def _span(self, source: Entry, address: int, size: int, requested: int, ts_ns: int) -> Block:
        self.live.tick(ts_ns)
        span = self.live.new_block(source["device"], address, size, requested)
        span.site_id = self._site(source.get("frames", ()))
        span.stream = self._number("stream", source["stream"])
        pool = source.get("pool_id") or source.get("segment_pool_id") or ()
        span.pool = self._number("pool", tuple(pool) if any(pool) else 0)
        return span

    def _site(self, frames: Iterable[Entry]) -> int:
        return self._sites.intern((frame["filename"], frame["line"], frame["name"]) for frame in frames)

    def _number(self, kind: str, value: object) -> int:
        return self._numbers.setdefault((kind, value), len(self._numbers) + 1) if value else 0

    def send_events(self) -> None:
        if self.live.rows:
            rows, self.live.rows = self.live.rows, []
            self._outbox.send(layout.EVENTS, b"".join(rows))
        self._outbox.channel.words[layout.SEQ] = self.live.seq

    def _send_checkpoint(self, table: str, device: int, devices: list[int]) -> None:
        heading = layout.CHECKPOINT_HEADING.pack(0, device, table.encode())
        self._outbox.send(layout.CHECKPOINT, b"".join([heading, *self.live.checkpoint(devices)]))
