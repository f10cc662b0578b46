"""A model of PyTorch's caching allocator for one device. docs/whatif.md states its rules."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable
from typing import Any

from memtrace_analysis.whatif.settings import MIB, Settings
from torch_memtrace.replay.block_sizes import GRANULE, rounded

SMALL_REQUEST, SMALL_SEGMENT = MIB, 2 * MIB
_OWN_SEGMENT = 10 * MIB  # a request of this size or more gets a segment of its own size
FREE, USED, UNMAPPED = 0, 1, 2

# Given a new segment's size, its rank and address. Of equal free pieces, that of the lowest rank and address is taken.
AddressSource = Callable[[int], tuple[int, int]]


class Bin:
    """The pieces that one kind of request can have."""

    __slots__ = ("free", "is_small", "pool", "unmapped")

    def __init__(self, pool: int, is_small: bool) -> None:
        self.pool, self.is_small = pool, is_small
        self.free: list[tuple[Any, ...]] = []  # size, rank, address and piece, in order
        self.unmapped: set[Piece] = set()


class Piece:
    """A block, or a free part of a segment."""

    __slots__ = ("address", "after", "before", "bin", "idle_since", "rank", "size", "state")

    def __init__(self, bin: Bin, rank: int, address: int, size: int, state: int) -> None:
        self.bin, self.rank, self.address, self.size, self.state = bin, rank, address, size, state
        self.before: Piece | None = None
        self.after: Piece | None = None
        self.idle_since = 0

    def cut(self, size: int) -> Piece:
        """Keep the first `size` bytes, and return the rest."""
        rest = Piece(self.bin, self.rank, self.address + size, self.size - size, self.state)
        rest.before, rest.after = self, self.after
        if self.after is not None:
            self.after.before = rest
        self.size, self.after = size, rest
        return rest

    def absorb(self, following: Piece) -> None:
        self.size += following.size
        self.after = following.after
        if self.after is not None:
            self.after.before = self


class Allocator:
    """`usable` is the memory that the driver can give, and `limit` the process's own bound.

    A request that fails is counted and then granted all the same, so that a replay shows how much would be needed.
    """

    def __init__(
        self, settings: Settings, new_address: AddressSource, usable: float = math.inf, limit: float = math.inf
    ) -> None:
        self.settings, self._new_address, self._usable, self._limit = settings, new_address, usable, limit
        self.allocated = self.reserved = self.peak_allocated = self.peak_reserved = self.failures = 0
        self.refused_above = math.inf  # under throw_on_cudamalloc_oom, without first releasing the cache
        self._bins: dict[tuple[int, int, bool], Bin] = {}
        self._waiting: set[Piece] = set()  # freed, and still in use by another stream
        self._sizes: dict[int, int] = {}
        self._searches = 0  # of the default large pool; the collector's clock

    def allocate(self, requested: int, stream: int, pool: int, is_retry: bool = False) -> Piece:
        """A retry, after the cache was released, does not look in it again."""
        size = self._sizes.get(requested) or self._sizes.setdefault(
            requested, rounded(requested, self.settings.divisions)
        )
        is_small = size <= SMALL_REQUEST
        bin = self._bins.get((stream, pool, is_small)) or self.bin(stream, pool, is_small)
        self._searches += not (is_small or pool)
        piece = (None if is_retry else self._reuse(bin, size)) or self._reserve(bin, size)
        remainder = piece.size - size
        if remainder >= GRANULE and (is_small or self._splits(size, remainder)):
            self._list(piece.cut(size))
        piece.state = USED
        self.allocated += piece.size
        if self.allocated > self.peak_allocated:
            self.peak_allocated = self.allocated
        return piece

    def free(self, piece: Piece) -> None:
        self.allocated -= piece.size
        self._add_to_cache(piece)

    def defer(self, piece: Piece) -> None:
        self.allocated -= piece.size
        self._waiting.add(piece)

    def complete(self, piece: Piece) -> None:
        if piece in self._waiting:
            self._waiting.remove(piece)
            self._add_to_cache(piece)

    def empty_cache(self, ended_pools: Collection[int] = ()) -> None:
        for piece in list(self._waiting):
            self.complete(piece)
        for piece in self._idle(bin for bin in self._bins.values() if not bin.pool or bin.pool in ended_pools):
            self._release(piece)

    def release_within(self, address: int, size: int) -> None:
        for piece in self._idle(self._bins.values()):
            if piece.address < address + size and address < piece.address + piece.size:
                self._release(piece)

    def bin(self, stream: int, pool: int, is_small: bool) -> Bin:
        return self._bins.setdefault((stream, pool, is_small), Bin(pool, is_small))

    def adopt(self, pieces: list[Piece]) -> None:
        """Take over a whole segment, given in order of address."""
        for first, second in itertools.pairwise(pieces):
            first.after, second.before = second, first
        for piece in pieces:
            if piece.state == FREE:
                self._list(piece)
            elif piece.state == UNMAPPED:
                piece.bin.unmapped.add(piece)
        self.allocated += sum(piece.size for piece in pieces if piece.state == USED)
        self._count(sum(piece.size for piece in pieces if piece.state != UNMAPPED))

    def _reuse(self, bin: Bin, size: int) -> Piece | None:
        index = bisect_left(bin.free, (size,))
        if index == len(bin.free):
            return None
        index = self._prefer(bin, index)
        found, oversize = bin.free[index][0], self.settings.max_split
        if found >= oversize and (size < oversize or found >= size + self.settings.max_rounding):
            return None
        piece: Piece = bin.free.pop(index)[3]
        return piece

    def _prefer(self, bin: Bin, smallest: int) -> int:
        return smallest

    def _splits(self, size: int, remainder: int) -> bool:
        return remainder > SMALL_REQUEST and size < self.settings.max_split

    def _reserve(self, bin: Bin, size: int) -> Piece:
        if self.settings.collection_threshold and self._limit < math.inf:
            self._collect()
        self.failures += self.reserved + self._segment_size(size) > self.refused_above
        piece = self._grow(bin, size, self._usable, self._limit)
        if piece is None and self._release_oversize(bin, size):
            piece = self._grow(bin, size, self._usable, self._limit)
        if piece is None:
            self.empty_cache()
            piece = self._grow(bin, size, self._usable, self._limit)
        if piece is None:
            self.failures += 1
            piece = self._grow(bin, size, math.inf, math.inf)
        assert piece is not None
        return piece

    def _segment_size(self, size: int) -> int:
        if size < _OWN_SEGMENT:
            return SMALL_SEGMENT if size <= SMALL_REQUEST else self.settings.large_segment
        return -(-size // SMALL_SEGMENT) * SMALL_SEGMENT

    def _grow(self, bin: Bin, size: int, usable: float, limit: float) -> Piece | None:
        size = self._segment_size(size)
        if self.reserved + size > min(usable, limit):
            return None
        self._count(size)
        return Piece(bin, *self._new_address(size), size, FREE)

    def _release(self, piece: Piece) -> None:
        if _is_whole(piece):
            self._unlist(piece)
            self.reserved -= piece.size

    def _release_oversize(self, bin: Bin, size: int) -> bool:
        """One oversize segment that is large enough, or else the largest ones until they are."""
        wanted = max(size, self.settings.max_split)
        oversize = [piece for piece in self._idle([bin]) if piece.size >= self.settings.max_split and _is_whole(piece)]
        for piece in [piece for piece in oversize if piece.size >= wanted][:1] or reversed(oversize):
            self._release(piece)
            if (wanted := wanted - piece.size) <= 0:
                return True
        return False

    def _collect(self) -> None:
        """Release the large segments that have been idle for longer than the average, until below the threshold."""
        threshold = int(self.settings.collection_threshold * self._limit)
        large = (bin for bin in self._bins.values() if not bin.pool and not bin.is_small)
        idle = list(filter(_is_whole, self._idle(large)))
        while idle and self.reserved > threshold:
            total = sum(piece.idle_since for piece in idle)
            for piece in idle:
                if piece.idle_since * len(idle) <= total:
                    self._release(piece)
            idle = [piece for piece in idle if piece.idle_since * len(idle) > total]

    def _add_to_cache(self, piece: Piece) -> None:
        self._list(self._merged(piece))

    def _merged(self, piece: Piece) -> Piece:
        piece.state = FREE
        before, after = piece.before, piece.after
        if after is not None and after.state == FREE:
            self._unlist(after)
            piece.absorb(after)
        if before is not None and before.state == FREE:
            self._unlist(before)
            before.absorb(piece)
            return before
        return piece

    def _list(self, piece: Piece) -> None:
        piece.idle_since = self._searches
        insort(piece.bin.free, (piece.size, piece.rank, piece.address, piece))

    def _unlist(self, piece: Piece) -> None:
        free = piece.bin.free
        del free[bisect_left(free, (piece.size, piece.rank, piece.address))]

    def _idle(self, bins: Iterable[Bin]) -> list[Piece]:
        return [entry[3] for bin in bins for entry in bin.free]

    def _count(self, size: int) -> None:
        self.reserved += size
        self.peak_reserved = max(self.peak_reserved, self.reserved)


def _is_whole(piece: Piece) -> bool:
    return piece.before is None and piece.after is None
