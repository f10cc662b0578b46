"""Work out the size of a block that is gone, since a snapshot's entries give only the size requested."""

from __future__ import annotations

from typing import Any

from memtrace_analysis.importers import values
from memtrace_analysis.importers.address_space import AddressSpace, Ranges
from memtrace_analysis.importers.history import Block
from memtrace_analysis.importers.limits import MIB

_GRANULE = 512


class BlockSizes:
    """The caching allocator's rules for rounding a request and splitting a free block."""

    def __init__(self, settings: dict[Any, Any]) -> None:
        self._divisions = values.mapping(settings.get("roundup_power2_divisions"))
        self._max_split_bytes = values.optional_count(settings.get("max_split_size"), 1 << 50)

    def rounded(self, requested: int) -> int:
        power = 1 << max(requested.bit_length() - 1, 0)
        divisions = values.optional_count(self._divisions.get(str(min(max(power // MIB, 1), 32768)))) or 0
        unit = power // divisions if divisions > 1 and requested > _GRANULE * divisions else _GRANULE
        return max(-(-requested // unit) * unit, _GRANULE)

    def of(self, block: Block, space: AddressSpace, active: Ranges) -> int:
        """A large block also takes the free stretch after it when that would be too small to use."""
        size = self.rounded(block.requested_bytes)
        segment = space.segments.containing(block.address) if size > MIB else None
        if segment is None:
            return size
        end = segment.address + segment.bytes
        room = min(active.next_after(block.address) or end, end) - block.address
        unsplit = self._max_split_bytes is not None and size >= self._max_split_bytes
        return room if room > size and (room - size <= MIB or unsplit) else size
