"""Replay the recorded run unchanged, and see whether the model puts every block where the allocator did."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from memtrace_analysis.whatif.allocator import FREE, SMALL_REQUEST, SMALL_SEGMENT, UNMAPPED, USED, Allocator, Piece
from memtrace_analysis.whatif.expandable import ExpandableAllocator, new_allocator
from memtrace_analysis.whatif.history import GROWTHS, RELEASES, Block, History, Interval, Segment
from memtrace_analysis.whatif.replay import ALLOCATE, COMPLETE, DEFER, FREE_NOW, SEGMENT, Driver, Order, events_of
from memtrace_analysis.whatif.settings import Settings
from torch_memtrace.replay import address_space
from torch_memtrace.schema import Kind


@dataclass
class Fidelity:
    order: Order
    peak_allocated: int = 0
    peak_reserved: int = 0
    allocations: int = 0
    misplaced: int = 0  # of those, the ones with another address, or another amount reserved, than was recorded


def verify(history: History, settings: Settings, capacity: int | None) -> Fidelity:
    """Versions of torch differ in which of two equal free pieces they take, so the trace decides that."""
    made = [row.address for row in history.segments if row.kind == Kind.SEGMENT_ALLOC]
    falls = sum(1 if second < first else -1 for first, second in itertools.pairwise(made)) > 0
    by_age = _replay(history, settings, capacity, Order.AGE)
    if not by_age.misplaced:
        return by_age
    by_address = _replay(history, settings, capacity, Order.FALLING_ADDRESS if falls else Order.RISING_ADDRESS)
    return min(by_age, by_address, key=lambda fidelity: fidelity.misplaced)


def _replay(history: History, settings: Settings, capacity: int | None, order: Order) -> Fidelity:
    result = Fidelity(order)
    events = events_of(history.blocks) + [(row.seq, SEGMENT, index) for index, row in enumerate(history.segments)]
    events.sort()
    position, releases = 0, {row.seq for row in history.segments if row.kind in RELEASES}
    for interval in history.intervals:
        driver = Driver(order)
        allocator = new_allocator(settings, driver, capacity)
        pieces = _restore(allocator, history, interval, order)
        reserved = allocator.reserved
        while position < len(events) and events[position][0] < interval.end_seq + 1:
            seq, action, index = events[position]
            position += 1
            if seq <= interval.start_seq:
                continue
            if action == SEGMENT:
                reserved += _apply_segment(history.segments[index], allocator, driver)
                continue
            block = history.blocks[index]
            if action == ALLOCATE:
                is_retry = driver.recorded is not None and driver.recorded[0] - 1 in releases
                piece = pieces[block] = allocator.allocate(block.requested, block.stream, block.pool, is_retry)
                driver.recorded = None
                if block is not history.failure:
                    result.allocations += 1
                    if piece.address != block.address or allocator.reserved != reserved:
                        result.misplaced += 1
                        driver.has_diverged = True
            elif block in pieces:
                {FREE_NOW: allocator.free, DEFER: allocator.defer, COMPLETE: allocator.complete}[action](pieces[block])
        result.peak_allocated = max(result.peak_allocated, allocator.peak_allocated)
        result.peak_reserved = max(result.peak_reserved, allocator.peak_reserved)
    return result


def _apply_segment(row: Segment, allocator: Allocator, driver: Driver) -> int:
    """Returns the change in reserved bytes."""
    if row.kind in GROWTHS:
        driver.recorded = driver.recorded or (row.seq, row.address)
        return row.bytes
    if row.kind not in RELEASES:
        return 0
    if driver.has_diverged:
        allocator.empty_cache([row.pool])
    else:
        allocator.release_within(row.address, row.bytes)
    return -row.bytes


def _restore(allocator: Allocator, history: History, interval: Interval, order: Order) -> dict[Block, Piece]:
    """Give the allocator the segments and blocks that were there when the interval began."""
    space, made = address_space.AddressSpace(), {}
    for row in history.segments:
        if row.file_id == interval.file_id and row.seq <= interval.start_seq:
            reserved = address_space.Block(0, row.address, row.bytes, row.bytes, stream=row.stream, pool=row.pool)
            space.apply(row.kind, reserved)
            made[row.address] = row.made_seq
    inside: dict[int, list[Block]] = defaultdict(list)
    live = (block for block in history.blocks if block.born <= interval.start_seq < block.released)
    for block in sorted(live, key=lambda block: block.address):
        container = space.segments.containing(block.address) or space.mappings.containing(block.address)
        if container is not None:
            inside[container.address].append(block)

    pieces: dict[Block, Piece] = {}
    for segment in space.segments:
        bin = allocator.bin(segment.stream, segment.pool, segment.bytes == SMALL_SEGMENT)
        whole = Piece(bin, made[segment.address] if order is Order.AGE else 0, segment.address, segment.bytes, FREE)
        allocator.adopt(list(_divided(whole, inside[segment.address], pieces)))
    if isinstance(allocator, ExpandableAllocator):
        _restore_mappings(allocator, list(space.mappings), inside, pieces)
    for block, piece in pieces.items():
        if block.freed <= interval.start_seq:
            allocator.defer(piece)
    allocator.peak_allocated = allocator.allocated
    return pieces


def _restore_mappings(
    allocator: ExpandableAllocator,
    mappings: list[address_space.Block],
    inside: dict[int, list[Block]],
    pieces: dict[Block, Piece],
) -> None:
    """A segment is taken to begin with its lowest page that is mapped."""
    by_bin: dict[object, list[tuple[Piece, list[Block]]]] = defaultdict(list)
    for run in mappings:
        blocks = inside[run.address]
        is_small = blocks[0].bytes <= SMALL_REQUEST if blocks else run.bytes % allocator.settings.large_segment > 0
        bin = allocator.bin(run.stream, run.pool, is_small)
        by_bin[bin].append((Piece(bin, 0, run.address, run.bytes, FREE), blocks))
    for mapped in by_bin.values():
        first = mapped[0][0]
        ends = [*(piece.address for piece, _ in mapped[1:]), first.address + allocator.address_range(first.bin)]
        segment: list[Piece] = []
        for (piece, blocks), end in zip(mapped, ends, strict=True):
            start = piece.address + piece.size
            segment += _divided(piece, blocks, pieces)
            if end > start:
                segment.append(Piece(piece.bin, 0, start, end - start, UNMAPPED))
        allocator.adopt(segment)


def _divided(whole: Piece, blocks: list[Block], pieces: dict[Block, Piece]) -> Iterator[Piece]:
    start, end = whole.address, whole.address + whole.size
    for block in blocks:
        if block.address < start:  # in a damaged trace
            continue
        if block.address > start:
            yield Piece(whole.bin, whole.rank, start, block.address - start, FREE)
        start = min(block.address + max(block.bytes, 1), end)
        pieces[block] = Piece(whole.bin, whole.rank, block.address, start - block.address, USED)
        yield pieces[block]
    if start < end:
        yield Piece(whole.bin, whole.rank, start, end - start, FREE)
