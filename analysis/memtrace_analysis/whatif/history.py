"""The blocks and segments of one process and device, over the intervals of its trace that matter."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.engine.relations import summarised
from memtrace_analysis.result import Row
from memtrace_analysis.whatif import shapes
from memtrace_analysis.whatif.shapes import TensorInfo
from torch_memtrace.replay.block_sizes import GRANULE
from torch_memtrace.schema import Kind

NEVER = math.inf
GROWTHS, RELEASES = (Kind.SEGMENT_ALLOC, Kind.SEGMENT_MAP), (Kind.SEGMENT_FREE, Kind.SEGMENT_UNMAP)
RECORD_AGAIN = "Record the job with TORCH_MEMTRACE=1 and this version's native recorder; two steps are enough."
_STATE = ("parameter", "optimizer_state", "buffer", "workspace")
_LAST_SEQ = 2**63 - 1
_SITES = """SELECT site_id, op, module, module_class, phase, coalesce(builds_graph, false) AS builds_graph, origins,
    origin, file, line, coalesce(regexp_matches(innermost_file, '_inductor|torchinductor_'), false) AS is_compiled
FROM _sites WHERE process_id = $process_id"""
_LIMITS = "FROM _raw_size_limits WHERE process_id = $process_id AND most >= size AND size > 0"


class Site(NamedTuple):
    site_id: int = 0
    op: str | None = None
    module: str | None = None
    module_class: str | None = None
    phase: str | None = None
    builds_graph: bool = False
    origins: Iterable[str] = ()
    origin: str | None = None
    file: str | None = None
    line: int | None = None
    is_compiled: bool = False


UNKNOWN_SITE = Site()


@dataclass(slots=True, eq=False)
class Block:
    """Times are event numbers (`seq`). The blocks that a change adds have fractional ones."""

    born: float
    freed: float
    released: float  # later than `freed` if another stream was using it
    requested: int
    bytes: int = 0
    address: int = 0
    stream: int = 0
    pool: int = 0
    step: int = 0
    category: str = "unknown"
    owner: str | None = None
    freed_in: str | None = None
    site: Site = UNKNOWN_SITE
    tensor: TensorInfo | None = None

    @property
    def key(self) -> tuple[int, int]:
        return self.site.site_id, self.requested

    @property
    def is_state(self) -> bool:
        """Its size follows from the model's weights."""
        return self.category in _STATE or (self.category == "gradient" and self.owner is not None)

    def until(self, time: float) -> Block:
        return replace(self, freed=time, released=time)


class Segment(NamedTuple):
    """A row about a segment, or about some pages of an expandable one."""

    file_id: int
    seq: int
    kind: int
    address: int
    bytes: int
    stream: int
    pool: int
    site_id: int
    made_seq: int


class Interval(NamedTuple):
    """The events after start_seq, up to end_seq."""

    file_id: int
    start_seq: int
    end_seq: int


@dataclass(frozen=True)
class History:
    intervals: list[Interval]
    blocks: list[Block]  # in order of allocation
    segments: list[Segment]
    sites: dict[int, Site]
    tensors: dict[int, TensorInfo]
    gpu_threads: int | None
    size_limits: list[tuple[int, int, int]]  # as in the stored table
    failure: Block | None  # the request with which the history ends; it is the last of `blocks`

    def with_blocks(self, blocks: Iterable[Block]) -> History:
        return replace(self, blocks=sorted(blocks, key=lambda block: block.born))

    def without(self, is_removed: Callable[[Block], bool]) -> History:
        return self.with_blocks(itertools.filterfalse(is_removed, self.blocks))

    def freeing(self, times: Mapping[Block, float]) -> History:
        """With those blocks freed at those times instead."""
        return self.with_blocks(block.until(times[block]) if block in times else block for block in self.blocks)

    def peak_bytes(self) -> int:
        """Without a replay, so without what the allocator leaves at the end of a block that it does not split."""
        sizes = {block: -(-block.requested // GRANULE) * GRANULE for block in self.blocks}
        changes = [each for block, size in sizes.items() for each in ((block.born, size), (block.freed, -size))]
        return max(itertools.accumulate((change for _, change in sorted(changes)), initial=0))


def load_history(database: Database, device: Row) -> History:
    """`device` is a row of whatif/devices.sql."""
    failed = device["failure"]
    where = {name: device[name] for name in ("process_id", "ordinal")}
    where["last_seq"] = failed["seq"] if failed else _LAST_SEQ
    intervals = database.table(load("whatif/intervals"), **where)
    files = summarised.event_files(database.run)
    wanted = [files[file_id] for file_id in sorted(set(intervals["file_id"].to_pylist()))]
    frees = summarised.scan(database, load("scans/frees_in_intervals"), wanted, intervals=intervals)
    sites = {row["site_id"]: Site(**row) for row in database.rows(_SITES, **where)}

    *columns, site_ids = (
        column.to_pylist()
        for column in database.table(load("whatif/blocks"), frees=frees, intervals=intervals, **where).columns
    )
    blocks = list(map(Block, *columns, (sites.get(site_id, UNKNOWN_SITE) for site_id in site_ids)))
    failure = None
    if failed:
        failure = Block(failed["seq"] + 0.5, NEVER, NEVER, failed["requested_bytes"] or 1, stream=failed["stream"] or 0)
        failure.site, failure.step = sites.get(failed["site_id"], UNKNOWN_SITE), failed["step"] or 0
        blocks.append(failure)
    known = shapes.load_tensors(database, device["process_id"])
    matched = shapes.match_blocks(known, device["ordinal"], [block.key for block in blocks])
    for block, tensor in zip(blocks, matched, strict=True):
        block.tensor = tensor
    return History(
        [Interval(row["file_id"], row["start_seq"], row["end_seq"]) for row in intervals.to_pylist()],
        blocks,
        [Segment(**row) for row in database.rows(load("whatif/segments"), intervals=intervals, **where)],
        sites,
        known,
        device["gpu_threads"],
        [
            (row["size"], row["elements"], row["most"])
            for row in database.rows(_LIMITS, process_id=device["process_id"])
        ],
        failure,
    )
