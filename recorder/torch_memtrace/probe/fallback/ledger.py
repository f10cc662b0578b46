"""Live blocks and segments, replayed from history entries into event rows and checkpoints."""

import bisect
from collections import defaultdict
from dataclasses import dataclass, field, replace

from torch_memtrace.writing.codes import CATEGORIES, ROW, ROW_FIELDS, Kind

EventRow = bytes  # as codes.ROW
_ROUNDING, _SMALL = 512, 1 << 20


@dataclass
class Span:
    """The columns of schema.EVENTS that describe a block or a segment."""

    allocation_id: int
    allocated_ns: int
    allocated_step: int
    site_id: int = 0
    bytes: int = 0
    requested_bytes: int = 0
    address: int = 0
    stream: int = 0
    pool: int = 0
    thread: int = 0
    category: int = 0
    owner_id: int = 0


@dataclass
class Device:
    allocated: int = 0
    reserved: int = 0
    floor: int = 0
    window_peak: int = 0
    blocks: dict[int, Span] = field(default_factory=dict)
    large: list[int] = field(default_factory=list)  # sorted addresses
    segments: dict[int, tuple[Span, bool]] = field(default_factory=dict)  # with whether each is expandable

    def block_size(self, address: int, requested: int) -> int:
        """History has only the requested size. A large block also takes a remainder too small to split off."""
        size = -(-requested // _ROUNDING) * _ROUNDING
        if size <= _SMALL:
            return size
        ends = [
            start + span.bytes
            for start, (span, expandable) in self.segments.items()
            if not expandable and start <= address < start + span.bytes
        ]
        following = self.large[bisect.bisect_right(self.large, address) :][:1]
        room = min(ends + following) - address if ends else 0
        return room if size <= room <= size + _SMALL else size

    def largest_free(self) -> int:
        starts, largest = sorted(self.blocks), 0
        for begin, (segment, _) in self.segments.items():
            end = begin + segment.bytes
            for start in starts[bisect.bisect_left(starts, begin) : bisect.bisect_left(starts, end)]:
                largest, begin = max(largest, start - begin), start + self.blocks[start].bytes
            largest = max(largest, end - begin)
        return largest


class Ledger:
    def __init__(self) -> None:
        self.devices: dict[int, Device] = defaultdict(Device)
        self.seq = self.ts_ns = self.step = 0
        self.rows: list[EventRow] = []

    def tick(self, ts_ns: int) -> Span:
        """Begin an event, and give the span of whatever it creates."""
        self.seq, self.ts_ns = self.seq + 1, max(ts_ns, self.ts_ns + 1)
        return Span(self.seq, self.ts_ns, self.step)

    def row(self, kind: Kind, index: int, span: Span) -> EventRow:
        device = self.devices[index]
        when = {"seq": self.seq, "ts_ns": self.ts_ns, "step": self.step, "kind": kind, "freed_in": 0}
        cells = vars(span) | when | {"device": index, "allocated": device.allocated, "reserved": device.reserved}
        return ROW.pack(*map(cells.__getitem__, ROW_FIELDS))

    def alloc(self, index: int, span: Span) -> None:
        device = self.devices[index]
        device.blocks[span.address] = span
        if span.bytes > _SMALL:
            bisect.insort(device.large, span.address)
        device.allocated += span.bytes
        device.window_peak = max(device.window_peak, device.allocated)
        self.rows.append(self.row(Kind.ALLOC, index, span))

    def free(self, index: int, address: int, ts_ns: int) -> None:
        device = self.devices[index]
        if span := device.blocks.pop(address, None):
            self.tick(ts_ns)
            if span.bytes > _SMALL:
                device.large.remove(address)
            device.allocated -= span.bytes
            device.floor = min(device.floor, device.allocated)
            self.rows.append(self.row(Kind.FREE, index, span))

    def segment(self, kind: Kind, index: int, span: Span) -> None:
        device = self.devices[index]
        begin, end = span.address, span.address + span.bytes
        for start, (old, expandable) in list(device.segments.items()):
            if start < end and begin < start + old.bytes:
                del device.segments[start]
                for left, right in ((start, begin), (end, start + old.bytes)):
                    if left < right:
                        device.segments[left] = replace(old, address=left, bytes=right - left), expandable
        if kind in (Kind.SEGMENT_ALLOC, Kind.SEGMENT_MAP):
            device.segments[begin] = span, kind == Kind.SEGMENT_MAP
        device.reserved = sum(segment.bytes for segment, _ in device.segments.values())
        self.rows.append(self.row(kind, index, span))

    def find(self, address: int) -> tuple[int, Span] | None:
        return next(
            ((index, each.blocks[address]) for index, each in self.devices.items() if address in each.blocks), None
        )

    def label(self, address: int, category: int, ts_ns: int) -> None:
        found = self.find(address)
        if found and found[1].category not in (category, CATEGORIES.index("parameter")):
            self.tick(ts_ns)
            found[1].category = category
            self.rows.append(self.row(Kind.LABEL, *found))

    def checkpoint(self, indexes: list[int]) -> list[EventRow]:
        rows = []
        for index in indexes:
            device = self.devices[index]
            rows.append(self.row(Kind.CHECKPOINT, index, Span(self.seq, self.ts_ns, self.step)))
            rows += [self.row(Kind.LIVE_BLOCK, index, span) for span in device.blocks.values()]
            for span, expandable in device.segments.values():
                rows.append(self.row(Kind.LIVE_MAPPING if expandable else Kind.LIVE_SEGMENT, index, span))
        return rows
