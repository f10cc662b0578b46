"""The allocator with expandable segments: a bin has one long range of addresses, mapped a page at a time."""

import math

from memtrace_analysis.whatif.allocator import FREE, SMALL_SEGMENT, UNMAPPED, USED, AddressSource, Allocator, Bin, Piece
from memtrace_analysis.whatif.settings import Settings

_ASSUMED_CAPACITY = 80 << 30  # where the trace has none; it matters only to a job that uses up its addresses


def new_allocator(
    settings: Settings,
    new_address: AddressSource,
    capacity: int | None,
    usable: float = math.inf,
    limit: float = math.inf,
) -> Allocator:
    allocator = (ExpandableAllocator if settings.expandable else Allocator)(settings, new_address, usable, limit)
    if isinstance(allocator, ExpandableAllocator):
        allocator.capacity = capacity or _ASSUMED_CAPACITY
    if settings.refuses_early and capacity:
        allocator.refused_above = limit if settings.fraction < 1 else capacity
    return allocator


class ExpandableAllocator(Allocator):
    capacity: int

    def page(self, bin: Bin) -> int:
        return SMALL_SEGMENT if bin.is_small else self.settings.large_segment

    def address_range(self, bin: Bin, at_least: int = 0) -> int:
        """The length of a segment's range of addresses."""
        return _round_up(max(self.capacity + self.capacity // 8, at_least), self.page(bin))

    def _prefer(self, bin: Bin, smallest: int) -> int:
        """A piece that borders on unmapped addresses counts as large as it could become."""
        while smallest + 1 < len(bin.free) and _potential_size(bin.free[smallest + 1][3]) < _potential_size(
            bin.free[smallest][3]
        ):
            smallest += 1
        return smallest

    def _splits(self, size: int, remainder: int) -> bool:
        return True

    def _grow(self, bin: Bin, size: int, usable: float, limit: float) -> Piece | None:
        if self.reserved + self._segment_size(size) > limit:
            return None
        piece = self._lowest_gap(bin, size)
        while piece.state == UNMAPPED or piece.size < size:
            gap = piece if piece.state == UNMAPPED else piece.after
            assert gap is not None
            mapped = min(_round_up(size if gap is piece else size - piece.size, self.page(bin)), gap.size)
            if self.reserved + mapped > usable:
                return None
            bin.unmapped.remove(gap)
            if mapped < gap.size:
                bin.unmapped.add(gap.cut(mapped))
            self._count(mapped)
            self._list(piece := self._merged(gap))
        self._unlist(piece)
        return piece

    def _lowest_gap(self, bin: Bin, size: int) -> Piece:
        for gap in sorted(bin.unmapped, key=lambda gap: (gap.rank, gap.address)):
            first = gap.before if gap.before is not None and gap.before.state == FREE else gap
            last, found = first, first.size
            while found < size and last.after is not None and last.after.state != USED:
                last = last.after
                found += last.size
            if found >= size:
                return first
        length = self.address_range(bin, size)
        bin.unmapped.add(segment := Piece(bin, *self._new_address(length), length, UNMAPPED))
        return segment

    def _release(self, piece: Piece) -> None:
        """Unmap the pages that lie wholly within it."""
        head, bin, page = piece, piece.bin, self.page(piece.bin)
        if piece.size < page:
            return
        while head.before is not None:
            head = head.before
        skipped = (head.address - piece.address) % page
        size = (piece.size - skipped) // page * page
        if not size:
            return
        self._unlist(piece)
        if skipped:
            piece, kept = piece.cut(skipped), piece
            self._list(kept)
        if size < piece.size:
            self._list(piece.cut(size))
        self.reserved -= size
        piece.state = UNMAPPED
        bin.unmapped.add(piece)
        for first in (piece, piece.before):
            if first is not None and first.after is not None and first.state == first.after.state == UNMAPPED:
                bin.unmapped.remove(first.after)
                first.absorb(first.after)
        if head.state == UNMAPPED and head.after is None:
            bin.unmapped.remove(head)


def _potential_size(piece: Piece) -> int:
    return piece.size + (piece.after.size if piece.after is not None and piece.after.state == UNMAPPED else 0)


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
