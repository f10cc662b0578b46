"""Turns history entries, steps and labels into what the native probe would have queued."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from torch_memtrace import schema
from torch_memtrace.fallback.history import Entry
from torch_memtrace.fallback.ledger import Device, EventRow, Ledger, Span
from torch_memtrace.fallback.sites import Sites
from torch_memtrace.probe.interface import Batch
from torch_memtrace.schema import Kind

_SEGMENT_KINDS = {
    "segment_alloc": Kind.SEGMENT_ALLOC,
    "segment_free": Kind.SEGMENT_FREE,
    "segment_map": Kind.SEGMENT_MAP,
    "segment_unmap": Kind.SEGMENT_UNMAP,
}


def _pack(table: str, opens_file: bool, device: int, rows: list[EventRow]) -> Batch:
    """Lay the rows out as src/events.cpp does."""
    columns = [list(column) for column in zip(*rows, strict=True)]
    named = dict(zip(schema.EVENTS.names, columns, strict=True))
    stored = dict(named)
    for name in ("seq", "ts_ns"):
        stored[name] = [now - before for now, before in zip(named[name], [0, *named[name]], strict=False)]
    for name, now in (("allocation_id", "seq"), ("allocated_ns", "ts_ns"), ("allocated_step", "step")):
        stored[name] = [later - born for later, born in zip(named[now], named[name], strict=True)]
    memory = bytearray()
    for kind, values in zip(schema.EVENTS.types, stored.values(), strict=True):
        memory += array({8: "b", 32: "i", 64: "q"}[kind.bit_width], values).tobytes()
        memory += bytes(-len(memory) % 8)
    return table, opens_file, device, len(rows), sum(map(sum, stored.values())) % 2**64, memoryview(memory)


class Replay:
    def __init__(self, sites: Sites, note: Callable[..., None]) -> None:
        self.ledger = Ledger()
        self._sites, self._note = sites, note
        self._batches: list[Batch] = []
        self._numbers: dict[object, int] = {}
        self._windows, self._next_window_step = 0, 1
        self._at_window: dict[tuple[int, int], set[int]] = {}
        self._floors: dict[tuple[int, int], tuple[int, int]] = {}
        self._allocations: Counter[tuple[int, int]] = Counter()

    def take(self) -> list[Batch]:
        self._end_batch()
        batches, self._batches = self._batches, []
        return batches

    def apply(self, entry: Entry, ts_ns: int) -> None:
        ledger, index, action = self.ledger, entry["device"], entry["action"]
        if action == "alloc":
            ledger.free(index, entry["addr"], ts_ns)
            size = ledger.devices[index].block_size(entry["addr"], entry["size"])
            span = self._span(entry, entry["addr"], size, entry["size"], ts_ns)
            ledger.alloc(index, span)
            self._allocations[index, span.site_id] += 1
        elif action == "free_requested":
            ledger.free(index, entry["addr"], ts_ns)
        elif action in _SEGMENT_KINDS:
            span = self._span(entry, entry["addr"], entry["size"], entry["size"], ts_ns)
            ledger.segment(_SEGMENT_KINDS[action], index, span)
        elif action == "oom":
            self._oom(index, entry, ts_ns)

    def resynchronise(self, segments: list[Entry], lost_events: int, ts_ns: int) -> None:
        """After a gap, take the allocator's state as it is. A block that is still there keeps its history."""
        self._end_batch()
        ledger, before = self.ledger, dict(self.ledger.devices)
        ledger.seq += lost_events
        ledger.devices.clear()
        for segment in segments:
            index, address = segment["device"], segment["address"]
            kind = Kind.SEGMENT_MAP if segment.get("is_expandable") else Kind.SEGMENT_ALLOC
            ledger.segment(
                kind, index, self._span(segment, address, segment["total_size"], segment["total_size"], ts_ns)
            )
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    span = self._span(
                        segment | {"frames": ()} | block, address, block["size"], block["requested_size"], ts_ns
                    )
                    old = before.get(index, Device()).blocks.get(address)
                    is_same = old and (old.site_id, old.requested_bytes) == (span.site_id, span.requested_bytes)
                    ledger.alloc(index, replace(old, bytes=span.bytes) if old and is_same else span)
                address += block["size"]
        ledger.rows.clear()
        self.checkpoint(ts_ns)

    def checkpoint(self, ts_ns: int) -> None:
        self._end_batch()
        self.ledger.ts_ns = self.ledger.ts_ns or ts_ns
        self._batches.append(_pack("events", True, -1, self.ledger.checkpoint(sorted(self.ledger.devices) or [0])))

    def finish_step(self, ts_ns: int) -> None:
        self.ledger.step += 1
        if self.ledger.step >= self._next_window_step:
            self._next_window_step += max(1, self.ledger.step // 64)
            self._close_window(ts_ns)

    def _close_window(self, ts_ns: int) -> None:
        """A site's floor is taken to be its blocks that lived through the whole window."""
        ledger, live = self.ledger, dict[tuple[int, int], list[Span]]()
        for index, device in ledger.devices.items():
            levels = device.floor, device.window_peak, device.allocated, device.reserved
            self._note("windows", self._windows, ts_ns, ledger.seq, ledger.step, True, index, *levels)
            device.floor = device.window_peak = device.allocated
            for span in device.blocks.values():
                live.setdefault((index, span.site_id), []).append(span)
        for key in live.keys() | self._floors.keys():
            spans = live.get(key, [])
            old = [span for span in spans if span.allocation_id in self._at_window.get(key, ())]
            floor = (sum(span.bytes for span in old), len(old))
            if floor != self._floors.get(key, (0, 0)):
                self._floors[key] = floor
                now = sum(span.bytes for span in spans), len(spans), self._allocations[key]
                self._note("site_totals", self._windows, *key, *floor, *now)
        self._at_window = {key: {span.allocation_id for span in spans} for key, spans in live.items()}
        self._windows += 1

    def _oom(self, index: int, entry: Entry, ts_ns: int) -> None:
        ledger, device = self.ledger, self.ledger.devices[index]
        ledger.ts_ns = max(ledger.ts_ns, ts_ns)
        where = ledger.ts_ns, ledger.seq, ledger.step, index, self._site(entry.get("frames", ()))
        state = device.allocated, device.reserved, device.largest_free(), entry.get("device_free")
        self._note("ooms", *where, self._number("stream", entry["stream"]), entry["size"], *state)
        self._batches.append(_pack("oom", True, index, ledger.checkpoint([index])))

    def _span(self, source: Entry, address: int, size: int, requested: int, ts_ns: int) -> Span:
        span = self.ledger.tick(ts_ns)
        span.site_id = self._site(source.get("frames", ()))
        span.bytes, span.requested_bytes, span.address = size, requested, address
        span.stream = self._number("stream", source["stream"])
        pool = source.get("pool_id") or source.get("segment_pool_id") or ()
        span.pool = self._number("pool", tuple(pool) if any(pool) else 0)
        return span

    def _site(self, frames: Iterable[Entry]) -> int:
        return self._sites.intern((frame["filename"], frame["line"], frame["name"]) for frame in frames)

    def _number(self, kind: str, value: object) -> int:
        return self._numbers.setdefault((kind, value), len(self._numbers) + 1) if value else 0

    def _end_batch(self) -> None:
        if self.ledger.rows:
            self._batches.append(_pack("events", False, -1, self.ledger.rows))
            self.ledger.rows = []
