"""Run a history's blocks through the model, from an empty cache."""

import enum
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memtrace_analysis.whatif.allocator import Allocator, Piece
from memtrace_analysis.whatif.history import GROWTHS, NEVER, RELEASES, Block, History

FREE_NOW, DEFER, COMPLETE, SEGMENT, ALLOCATE = range(5)  # of events at one time, the earlier kind comes first
Event = tuple[float, int, int]  # a time, one of those, and an index


class Level(NamedTuple):
    time: float
    allocated: int
    reserved: int


class Order(enum.Enum):
    """Which segment a request goes to, of those with equal free pieces."""

    AGE = enum.auto()
    RISING_ADDRESS = enum.auto()  # the lowest, where the driver gives higher addresses as it goes
    FALLING_ADDRESS = enum.auto()


class Driver:
    """Stands for the CUDA driver. It gives a recorded address where there is one, and else one that no GPU has."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self._address = 1 << 70
        self.recorded: tuple[int, int] | None = None  # the seq and address of the next segment
        self.has_diverged = False  # recorded addresses could now collide

    def __call__(self, size: int) -> tuple[int, int]:
        if self.recorded is not None and not self.has_diverged:
            rank, address = self.recorded
        elif self._order is Order.FALLING_ADDRESS:
            rank = address = self._address = self._address - size
        else:
            rank = address = self._address
            self._address += size
        return rank if self._order is Order.AGE else 0, address


def events_of(blocks: list[Block]) -> list[Event]:
    events: list[Event] = [(block.born, ALLOCATE, index) for index, block in enumerate(blocks)]
    for index, block in enumerate(blocks):
        if block.born < block.freed < NEVER:
            events.append((block.freed, FREE_NOW if block.released <= block.freed else DEFER, index))
            if block.freed < block.released < NEVER:
                events.append((block.released, COMPLETE, index))
    return events


class Script:
    """A history's events in order, to be played at any batch size."""

    def __init__(self, history: History) -> None:
        self._blocks = history.blocks
        self._cache_flushes = list(cache_flushes(history))
        events = events_of(history.blocks) + [(seq, SEGMENT, n) for n, (seq, _) in enumerate(self._cache_flushes)]
        self._events = sorted(events)

    def play(
        self,
        allocator: Allocator,
        sizes: Sequence[int],
        until_failure: bool = False,
        levels: list[Level] | None = None,
    ) -> Allocator:
        """`sizes` has one for each block. `levels` is given one after each event."""
        blocks, allocate, free = self._blocks, allocator.allocate, allocator.free
        pieces: dict[int, Piece] = {}
        for time, action, index in self._events:
            if action == ALLOCATE:
                block = blocks[index]
                pieces[index] = allocate(sizes[index], block.stream, block.pool)
                if until_failure and allocator.failures:
                    break
            elif action == FREE_NOW:
                free(pieces.pop(index))
            elif action == DEFER:
                allocator.defer(pieces[index])
            elif action == COMPLETE:
                allocator.complete(pieces.pop(index))
            else:
                allocator.empty_cache(self._cache_flushes[index][1])
            if levels is not None:
                levels.append(Level(time, allocator.allocated, allocator.reserved))
        return allocator


def cache_flushes(history: History) -> Iterator[tuple[int, set[int]]]:
    """When the job emptied the cache, and which pools had ended by then.

    The allocator's own releases, for lack of memory, are the model's to decide. They are made by the request that then
    takes a segment, or fails.
    """
    requests = {row.seq: row.site_id for row in history.segments if row.kind in GROWTHS}
    if history.failure is not None:
        requests[int(history.failure.born) + 1] = history.failure.site.site_id
    releases = [row for row in history.segments if row.kind in RELEASES]
    for _, group in itertools.groupby(enumerate(releases), key=lambda entry: entry[1].seq - entry[0]):
        rows = [row for _, row in group]
        if requests.get(rows[-1].seq + 1) != rows[-1].site_id:
            yield rows[0].seq, {row.pool for row in rows}
