"""Turns history entries, steps and labels into what the native probe would have queued."""

import operator
from collections import Counter, defaultdict
from collections.abc import Iterable

import torch

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.outbox import Outbox
from torch_memtrace.channel.totals import Totals
from torch_memtrace.common.codes import CATEGORIES, ROW, ROW_FIELDS, UNKNOWN, Kind
from torch_memtrace.environment import cuda_driver
from torch_memtrace.probe.fallback.history import Entry
from torch_memtrace.probe.fallback.sites import Sites
from torch_memtrace.replay.address_space import Block, Ranges
from torch_memtrace.replay.block_sizes import BlockSizes
from torch_memtrace.replay.live_blocks import COLUMNS, LiveBlocks, Row

_IN_CHANNEL_ORDER = operator.itemgetter(*map(COLUMNS.index, ROW_FIELDS))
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


def _packed(rows: Iterable[Row]) -> bytes:
    return b"".join(ROW.pack(*_IN_CHANNEL_ORDER(row)) for row in rows)


class Converter:
    def __init__(self, sites: Sites, outbox: Outbox) -> None:
        self.sizes = BlockSizes({})
        self._sites, self._outbox = sites, outbox
        self._live = LiveBlocks(reserved=0)
        self._by_address: defaultdict[int, Ranges] = defaultdict(Ranges)  # the live blocks of each device
        self._rows: list[Row] = []
        self._numbers: dict[object, int] = {}
        self._peaks: Counter[int] = Counter()
        self._shared_seq = 0

    def apply(self, entry: Entry, ts_ns: int) -> None:
        live, device, action = self._live, entry["device"], entry["action"]
        if action in ("alloc", "free_requested") and (freed := self._by_address[device].pop(entry["addr"])):
            self._tick(ts_ns)
            live.free(freed)
            self._rows.append(live.event(Kind.FREE, freed))
        if action == "alloc":
            block = self._block(entry, entry["addr"], 0, entry["size"], ts_ns)
            block.bytes = self.sizes.of(block, live.spaces[device], self._by_address[device])
            self._by_address[device].add(block)
            live.add(block)
            self._peaks[device] = max(self._peaks[device], live.allocated[device])
            self._rows.append(live.event(Kind.ALLOC, block))
        elif action in _SEGMENT_KINDS:
            segment = self._block(entry, entry["addr"], entry["size"], entry["size"], ts_ns)
            live.change_segment(segment, _SEGMENT_KINDS[action])
            self._rows.append(live.event(_SEGMENT_KINDS[action], segment))
        elif action == "oom":
            self._oom(device, entry, ts_ns)

    def label(self, address: int, category: int, ts_ns: int) -> None:
        for block in filter(None, (blocks.at(address) for blocks in self._by_address.values())):
            if block.category not in (CATEGORIES[category], "parameter"):
                self._tick(ts_ns)
                block.category = CATEGORIES[category]
                self._rows.append(self._live.event(Kind.LABEL, block))

    def resynchronise(self, segments: list[Entry], lost_events: int, ts_ns: int) -> None:
        """After a gap, take the allocator's state as it is. A block that is still there keeps its history."""
        self.send_events()
        live, before, self._by_address = self._live, self._by_address, defaultdict(Ranges)
        live.seq += lost_events
        live.spaces.clear()
        live.reserved.clear()
        for segment in segments:
            device, address, size = segment["device"], segment["address"], segment["total_size"]
            kind = Kind.SEGMENT_MAP if segment.get("is_expandable") else Kind.SEGMENT_ALLOC
            live.change_segment(self._block(segment, address, size, size, ts_ns), kind)
            for entry in segment["blocks"]:
                if entry["state"] == "active_allocated":
                    source = segment | {"frames": ()} | entry
                    block = self._block(source, address, entry["size"], entry["requested_size"], ts_ns)
                    self._by_address[device].add(self._old_or_new(before[device].at(address), block))
                address += entry["size"]
        for device, blocks in before.items():
            for block in blocks:
                if self._by_address[device].at(block.address) is not block:
                    live.free(block)
        for device, allocated in live.allocated.items():
            live.windows.observe(device, allocated)
            self._peaks[device] = max(self._peaks[device], allocated)
        self.checkpoint(ts_ns)

    def _old_or_new(self, old: Block | None, new: Block) -> Block:
        if old is None or (old.site_id, old.requested_bytes) != (new.site_id, new.requested_bytes):
            self._live.add(new)
            return new
        if old.bytes != new.bytes:  # its size was an estimate
            history = old.allocation_id, old.allocated_ns, old.allocated_step, old.category
            self._live.add(new)
            new.allocation_id, new.allocated_ns, new.allocated_step, new.category = history
            return new
        return old

    def checkpoint(self, ts_ns: int) -> None:
        self.send_events()
        self._live.ts_ns = self._live.ts_ns or ts_ns
        self._send_checkpoint("events", UNKNOWN, sorted(self._live.spaces) or [0])

    def finish_step(self, ts_ns: int) -> None:
        live, windows = self._live, self._live.windows
        live.ts_ns = max(live.ts_ns, ts_ns)
        live.end_step()
        for table, rows in (("windows", windows.windows), ("site_totals", windows.site_totals)):
            for row in rows:
                self._outbox.put(table, *row.values())
            rows.clear()

    def _oom(self, device: int, entry: Entry, ts_ns: int) -> None:
        live = self._live
        live.ts_ns = max(live.ts_ns, ts_ns)
        where = live.ts_ns, live.seq, live.step, device, self._site(entry.get("frames", ()))
        request = self._number("stream", entry["stream"]), entry["size"]
        state = live.allocated[device], live.reserved[device], live.largest_free(device), entry.get("device_free")
        self._outbox.put("ooms", *where, *request, *state, _limit(device), None)
        self._send_checkpoint("oom", device, [device])

    def _tick(self, ts_ns: int) -> None:
        """Begin an event."""
        self._live.seq, self._live.ts_ns = self._live.seq + 1, max(ts_ns, self._live.ts_ns + 1)

    def _block(self, source: Entry, address: int, size: int, requested: int, ts_ns: int) -> Block:
        self._tick(ts_ns)
        block = Block(source["device"], address, size, requested, allocation_id=self._live.seq)
        block.site_id = self._site(source.get("frames", ()))
        block.stream = self._number("stream", source["stream"])
        pool = source.get("pool_id") or source.get("segment_pool_id") or ()
        block.pool = self._number("pool", tuple(pool) if any(pool) else 0)
        return block

    def _site(self, frames: Iterable[Entry]) -> int:
        return self._sites.intern((frame["filename"], frame["line"], frame["name"]) for frame in frames)

    def _number(self, kind: str, value: object) -> int:
        return self._numbers.setdefault((kind, value), len(self._numbers) + 1) if value else 0

    def send_events(self) -> None:
        if self._rows:
            rows, self._rows = self._rows, []
            self._outbox.send(layout.EVENTS, _packed(rows))
        self._outbox.channel.words[layout.SEQ] = self._live.seq

    def share_totals(self) -> None:
        if self._shared_seq == self._live.seq or not (words := self._outbox.channel.totals()):
            return
        totals, held = Totals(words), Counter[tuple[int, int, int]]()
        for device, blocks in self._by_address.items():
            totals.set_device(device, self._live.allocated[device], self._live.reserved[device], self._peaks[device])
            for block in blocks:
                held[block.site_id, device, CATEGORIES.index(block.category)] += block.bytes
        totals.set_sites(held)
        self._shared_seq = self._live.seq

    def _send_checkpoint(self, table: str, device: int, devices: list[int]) -> None:
        heading = layout.CHECKPOINT_HEADING.pack(0, 0, device, table.encode())
        rows = (row for each in devices for row in self._live.checkpoint(each))
        self._outbox.send(layout.CHECKPOINT, heading + _packed(rows))
