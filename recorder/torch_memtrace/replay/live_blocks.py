"""A process's live blocks and segments while its history is replayed, and the event rows that describe them."""

from collections import defaultdict

from torch_memtrace.common.codes import CATEGORIES, FREED_IN, UNKNOWN, Kind
from torch_memtrace.replay.address_space import AddressSpace, Block, Ranges, gaps
from torch_memtrace.replay.windows import Windows

Row = tuple[int, ...]
# The same as schema.EVENTS, which a job cannot import.
COLUMNS = (
    "seq", "ts_ns", "kind", "device", "step", "allocated", "reserved", "allocation_id", "allocated_ns",
    "allocated_step", "site_id", "bytes", "requested_bytes", "address", "stream", "pool", "thread", "category",
    "owner_id", "freed_in",
)  # fmt: skip
_CATEGORIES = {name: code for code, name in enumerate(CATEGORIES)}
_FREED_IN_BACKWARD = FREED_IN.index("backward")


class LiveBlocks:
    """The caller advances `seq` and `ts_ns`. `reserved` is a device's total before it has any segment."""

    def __init__(self, reserved: int = UNKNOWN) -> None:
        self.seq = self.ts_ns = self.step = 0
        self.blocks: defaultdict[int, dict[Block, Kind]] = defaultdict(dict)
        self.spaces: defaultdict[int, AddressSpace] = defaultdict(AddressSpace)
        self.allocated: defaultdict[int, int] = defaultdict(int)
        self.reserved: defaultdict[int, int] = defaultdict(lambda: reserved)
        self.windows = Windows()

    def add(self, block: Block, kind: Kind = Kind.LIVE_BLOCK, *, older: bool = False) -> None:
        """`older` is for a block that was allocated before the history begins."""
        block.allocation_id, block.allocated_ns, block.allocated_step = self.seq, self.ts_ns, self.step
        self.blocks[block.device][block] = kind
        if kind == Kind.LIVE_BLOCK:
            self.allocated[block.device] += block.bytes
            self.windows.allocate(block, older=older)

    def free(self, block: Block, kind: int = Kind.FREE) -> None:
        if self.blocks[block.device].pop(block, None) == Kind.LIVE_BLOCK:
            self.allocated[block.device] -= block.bytes
            self.windows.free(block)
        if kind == Kind.FREE_DEFERRED:
            self.blocks[block.device][block] = Kind.LIVE_DEFERRED

    def change_segment(self, segment: Block, kind: int) -> None:
        segment.allocated_ns, segment.allocated_step = self.ts_ns, self.step
        self.spaces[segment.device].apply(kind, segment)
        self.reserved[segment.device] = self.spaces[segment.device].reserved_bytes

    def end_step(self) -> None:
        self.step += 1
        self.windows.end_step(self.ts_ns, self.seq, self.step, self.allocated, self.reserved)

    def largest_free(self, device: int) -> int:
        active = Ranges()
        for block in sorted(self.blocks[device], key=lambda block: block.address):
            active.add(block)
        return max((gap for segment in self.spaces[device] for gap in gaps(segment, active)), default=0)

    def event(self, kind: int, block: Block) -> Row:
        """The row of an event that has just been applied."""
        self.windows.observe(block.device, self.allocated[block.device])
        return self._row(kind, block)

    def checkpoint(self, device: int) -> list[Row]:
        space = self.spaces[device]
        return [
            self._row(Kind.CHECKPOINT, Block(device, 0, 0, 0, allocated_ns=self.ts_ns, allocated_step=self.step)),
            *(self._row(kind, block) for block, kind in self.blocks[device].items()),
            *(self._row(Kind.LIVE_SEGMENT, segment) for segment in space.segments),
            *(self._row(Kind.LIVE_MAPPING, mapping) for mapping in space.mappings),
        ]

    def _row(self, kind: int, block: Block) -> Row:
        freed_in_backward = block.freed_phase == "backward" and kind not in (Kind.ALLOC, Kind.LIVE_BLOCK)
        return (
            self.seq, self.ts_ns, int(kind), block.device, self.step, self.allocated[block.device],
            self.reserved[block.device], block.allocation_id, block.allocated_ns, block.allocated_step,
            block.site_id, block.bytes, block.requested_bytes, block.address, block.stream, block.pool, block.thread,
            _CATEGORIES[block.category], 0, _FREED_IN_BACKWARD if freed_in_backward else 0,
        )  # fmt: skip
