"""Live blocks and segments, rebuilt from history entries, as event rows and checkpoints."""

from collections import defaultdict
from dataclasses import dataclass, field

from torch_memtrace.common.codes import CATEGORIES, ROW, ROW_FIELDS, Kind
from torch_memtrace.replay.address_space import AddressSpace, Block, Ranges, gaps

EventRow = bytes  # as codes.ROW


@dataclass
class Device:
    floor: int = 0
    window_peak: int = 0
    blocks: Ranges = field(default_factory=Ranges)
    space: AddressSpace = field(default_factory=AddressSpace)

    def largest_free(self) -> int:
        return max((gap for segment in self.space for gap in gaps(segment, self.blocks)), default=0)


class LiveBlocks:
    def __init__(self) -> None:
        self.devices: dict[int, Device] = defaultdict(Device)
        self.seq = self.ts_ns = self.step = 0
        self.rows: list[EventRow] = []

    def tick(self, ts_ns: int) -> None:
        """Begin an event."""
        self.seq, self.ts_ns = self.seq + 1, max(ts_ns, self.ts_ns + 1)

    def new_block(self, index: int, address: int = 0, size: int = 0, requested: int = 0) -> Block:
        block = Block(index, address, size, requested)
        block.allocation_id, block.allocated_ns, block.allocated_step = self.seq, self.ts_ns, self.step
        return block

    def row(self, kind: Kind, block: Block) -> EventRow:
        device = self.devices[block.device]
        cells = {"seq": self.seq, "ts_ns": self.ts_ns, "step": self.step, "kind": kind, "freed_in": 0, "owner_id": 0}
        cells |= {"allocated": device.blocks.total_bytes, "reserved": device.space.reserved_bytes}
        cells["category"] = CATEGORIES.index(block.category)
        return ROW.pack(*[cells[name] if name in cells else getattr(block, name) for name in ROW_FIELDS])

    def alloc(self, block: Block) -> None:
        device = self.devices[block.device]
        device.blocks.add(block)
        device.window_peak = max(device.window_peak, device.blocks.total_bytes)
        self.rows.append(self.row(Kind.ALLOC, block))

    def free(self, index: int, address: int, ts_ns: int) -> None:
        device = self.devices[index]
        if block := device.blocks.pop(address):
            self.tick(ts_ns)
            device.floor = min(device.floor, device.blocks.total_bytes)
            self.rows.append(self.row(Kind.FREE, block))

    def segment(self, kind: Kind, segment: Block) -> None:
        self.devices[segment.device].space.apply(kind, segment)
        self.rows.append(self.row(kind, segment))

    def label(self, address: int, category: int, ts_ns: int) -> None:
        for block in filter(None, (device.blocks.at(address) for device in self.devices.values())):
            if block.category not in (CATEGORIES[category], "parameter"):
                self.tick(ts_ns)
                block.category = CATEGORIES[category]
                self.rows.append(self.row(Kind.LABEL, block))

    def checkpoint(self, indexes: list[int]) -> list[EventRow]:
        rows = []
        for index in indexes:
            device = self.devices[index]
            rows.append(self.row(Kind.CHECKPOINT, self.new_block(index)))
            rows += [self.row(Kind.LIVE_BLOCK, block) for block in device.blocks]
            rows += [self.row(Kind.LIVE_SEGMENT, segment) for segment in device.space.segments]
            rows += [self.row(Kind.LIVE_MAPPING, mapping) for mapping in device.space.mappings]
        return rows
