"""Work out the size of a block that is gone, since the history's entries give only the size requested."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch_memtrace.replay.address_space import AddressSpace, Block, Ranges

GRANULE, _MIB = 512, 1 << 20
INTERVALS = 16  # of sizes, each with its own rounding: one for each power of two from 1 MiB to 32 GiB


def rounded(requested: int, divisions: Sequence[int]) -> int:
    """`divisions` has the setting roundup_power2_divisions for each interval."""
    bits = requested.bit_length()
    parts = divisions[min(max(bits - _MIB.bit_length(), 0), INTERVALS - 1)]
    unit = (1 << bits - 1) // parts if parts > 1 and requested > GRANULE * parts else GRANULE
    return max(-(-requested // unit) * unit, GRANULE)


def _count(value: Any) -> int | None:
    """The settings can come from an untrusted file."""
    return value if type(value) is int and 0 <= value < 1 << 50 else None


class BlockSizes:
    """The caching allocator's rules for rounding a request and splitting a free block."""

    def __init__(self, settings: dict[Any, Any]) -> None:
        divisions = settings.get("roundup_power2_divisions")
        by_interval = divisions if isinstance(divisions, dict) else {}
        self._divisions = [_count(by_interval.get(str(1 << index))) or 0 for index in range(INTERVALS)]
        self._max_split_bytes = _count(settings.get("max_split_size"))

    def rounded(self, requested: int) -> int:
        return rounded(requested, self._divisions)

    def of(self, block: Block, space: AddressSpace, active: Ranges) -> int:
        """A large block also takes the free range after it when that would be too small to use."""
        size = self.rounded(block.requested_bytes)
        segment = space.segments.containing(block.address) if size > _MIB else None
        if segment is None:
            return size
        end = segment.address + segment.bytes
        available = min(active.next_after(block.address) or end, end) - block.address
        unsplit = self._max_split_bytes is not None and size >= self._max_split_bytes
        return available if available > size and (available - size <= _MIB or unsplit) else size
