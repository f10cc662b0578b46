"""Work out the size of a block that is gone, since the history's entries give only the size requested."""

from __future__ import annotations

from typing import Any

from torch_memtrace.replay.address_space import AddressSpace, Block, Ranges

_GRANULE, _MIB = 512, 1 << 20


def _count(value: Any) -> int | None:
    """The settings can come from a stranger's file."""
    return value if type(value) is int and 0 <= value < 1 << 50 else None


class BlockSizes:
    """The caching allocator's rules for rounding a request and splitting a free block."""

    def __init__(self, settings: dict[Any, Any]) -> None:
        divisions = settings.get("roundup_power2_divisions")
        self._divisions = divisions if isinstance(divisions, dict) else {}
        self._max_split_bytes = _count(settings.get("max_split_size"))

    def rounded(self, requested: int) -> int:
        power = 1 << max(requested.bit_length() - 1, 0)
        divisions = _count(self._divisions.get(str(min(max(power // _MIB, 1), 32768)))) or 0
        unit = power // divisions if divisions > 1 and requested > _GRANULE * divisions else _GRANULE
        return max(-(-requested // unit) * unit, _GRANULE)

    def of(self, block: Block, space: AddressSpace, active: Ranges) -> int:
        """A large block also takes the free stretch after it when that would be too small to use."""
        size = self.rounded(block.requested_bytes)
        segment = space.segments.containing(block.address) if size > _MIB else None
        if segment is None:
            return size
        end = segment.address + segment.bytes
        room = min(active.next_after(block.address) or end, end) - block.address
        unsplit = self._max_split_bytes is not None and size >= self._max_split_bytes
        return room if room > size and (room - size <= _MIB or unsplit) else size
