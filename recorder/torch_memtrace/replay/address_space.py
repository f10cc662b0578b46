"""One device's reserved ranges and the blocks in them, by address."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Iterator

from torch_memtrace.common.codes import UNKNOWN, Kind


@dataclasses.dataclass(slots=True, eq=False)
class Block:
    """An allocation, a failed request, or a range of reserved memory."""

    device: int
    address: int
    bytes: int
    requested_bytes: int = UNKNOWN
    site_id: int = 0
    stream: int = 0
    pool: int = 0
    thread: int = 0
    phase: str | None = None
    freed_phase: str | None = None
    category: str | None = None
    allocation_id: int = 0
    allocated_ns: int = 0
    allocated_step: int = UNKNOWN


class Ranges:
    """Blocks that do not overlap, in order of address."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._by_start: dict[int, Block] = {}
        self.total_bytes = 0

    def __iter__(self) -> Iterator[Block]:
        return (self._by_start[start] for start in self._starts)

    def add(self, block: Block) -> None:
        self.pop(block.address)
        bisect.insort(self._starts, block.address)
        self._by_start[block.address] = block
        self.total_bytes += block.bytes

    def pop(self, address: int) -> Block | None:
        block = self._by_start.pop(address, None)
        if block is not None:
            del self._starts[bisect.bisect_left(self._starts, address)]
            self.total_bytes -= block.bytes
        return block

    def at(self, address: int) -> Block | None:
        return self._by_start.get(address)

    def containing(self, address: int) -> Block | None:
        index = bisect.bisect_right(self._starts, address)
        block = self._by_start[self._starts[index - 1]] if index else None
        return block if block and address < block.address + block.bytes else None

    def next_after(self, address: int) -> int | None:
        index = bisect.bisect_right(self._starts, address)
        return self._starts[index] if index < len(self._starts) else None

    def within(self, outer: Block) -> list[Block]:
        first, last = (bisect.bisect_left(self._starts, at) for at in (outer.address, outer.address + outer.bytes))
        return [self._by_start[start] for start in self._starts[first:last]]

    def join(self, block: Block) -> None:
        """Add a mapped range, merged with those that it touches, as the allocator sees them."""
        start, end = block.address, block.address + block.bytes
        if (before := self.containing(start - 1)) and before.address + before.bytes == start:
            start = before.address
        if after := self.pop(end):
            end += after.bytes
        self.add(dataclasses.replace(block, address=start, bytes=end - start))

    def cut(self, block: Block) -> None:
        """Take an unmapped range out of those that it overlaps."""
        start, end = block.address, block.address + block.bytes
        for old in {*self.within(block), *filter(None, [self.containing(start)])}:
            self.pop(old.address)
            for low, high in ((old.address, start), (end, old.address + old.bytes)):
                if low < high:
                    self.add(dataclasses.replace(old, address=low, bytes=high - low))


class AddressSpace:
    def __init__(self) -> None:
        self.segments = Ranges()
        self.mappings = Ranges()  # of expandable segments

    @property
    def reserved_bytes(self) -> int:
        return self.segments.total_bytes + self.mappings.total_bytes

    def __iter__(self) -> Iterator[Block]:
        yield from self.segments
        yield from self.mappings

    def apply(self, kind: int, block: Block) -> None:
        if kind in (Kind.SEGMENT_ALLOC, Kind.LIVE_SEGMENT):
            self.segments.add(block)
        elif kind in (Kind.SEGMENT_MAP, Kind.LIVE_MAPPING):
            self.mappings.join(block)
        elif kind == Kind.SEGMENT_FREE:
            self.segments.pop(block.address)
        elif kind == Kind.SEGMENT_UNMAP:
            self.mappings.cut(block)


def gaps(segment: Block, blocks: Ranges) -> Iterator[int]:
    """The sizes of the free ranges of a segment."""
    position = segment.address
    for block in blocks.within(segment):
        yield block.address - position
        position = block.address + block.bytes
    yield segment.address + segment.bytes - position
