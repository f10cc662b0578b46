"""The blocks and segments of one process and device, over the stretches of its trace that matter."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.engine.relations import summarised
from memtrace_analysis.result import Row
from memtrace_analysis.whatif import forms
from memtrace_analysis.whatif.forms import Form
from torch_memtrace.replay.block_sizes import GRANULE
from torch_memtrace.schema import Kind

NEVER = math.inf
GROWTHS, RELEASES = (Kind.SEGMENT_ALLOC, Kind.SEGMENT_MAP), (Kind.SEGMENT_FREE, Kind.SEGMENT_UNMAP)
_LAST_SEQ = 2**63 - 1
_SITES = """SELECT site_id, op, module, module_class, phase, coalesce(builds_graph, false) AS builds_graph, origins
FROM _sites WHERE process_id = $process_id"""


class Site(NamedTuple):
    site_id: int = 0
    op: str | None = None
    module: str | None = None
    module_class: str | None = None
    phase: str | None = None
    builds_graph: bool = False
    origins: Iterable[str] = ()


UNKNOWN_SITE = Site()


@dataclass(slots=True, eq=False)
class Block:
    """Times are seqs. What a change adds lies between them."""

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
    form: Form | None = None
    degree: int = 0  # its size goes with this power of the batch size
    sizing: Callable[[Fraction], int] | None = None  # or is this function of the batch's scale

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


class Stretch(NamedTuple):
    """The events after start_seq, up to end_seq."""

    file_id: int
    start_seq: int
    end_seq: int


@dataclass(frozen=True)
class History:
    stretches: list[Stretch]
    blocks: list[Block]  # in order of birth
    segments: list[Segment]
    sites: dict[int, Site]
    forms: dict[int, Form]
    gpu_threads: int | None
    failure: Block | None  # the request with which the history ends; it is the last of `blocks`

    def with_blocks(self, blocks: Iterable[Block]) -> History:
        return replace(self, blocks=sorted(blocks, key=lambda block: block.born))

    def peak_bytes(self) -> int:
        """Without a replay, so without what the allocator leaves at the end of a block that it does not split."""
        sizes = [-(-block.requested // GRANULE) * GRANULE for block in self.blocks]
        changes = [(block.born, size) for block, size in zip(self.blocks, sizes, strict=True)]
        changes += [(block.freed, -size) for block, size in zip(self.blocks, sizes, strict=True)]
        level = peak = 0
        for _, change in sorted(changes):
            level += change
            peak = max(peak, level)
        return peak


def load_history(database: Database, device: Row) -> History:
    """`device` is a row of whatif/devices.sql."""
    failed = device["failure"]
    where = {name: device[name] for name in ("process_id", "ordinal")}
    where["last_seq"] = failed["seq"] if failed else _LAST_SEQ
    stretches = database.table(load("whatif/stretches"), **where)
    files = summarised.event_files(database.run)
    wanted = [files[file_id] for file_id in sorted(set(stretches["file_id"].to_pylist()))]
    frees = summarised.scan(database, load("scans/frees_in_stretches"), wanted, stretches=stretches)
    sites = {row["site_id"]: Site(**row) for row in database.rows(_SITES, **where)}

    *columns, site_ids = (
        column.to_pylist()
        for column in database.table(load("whatif/blocks"), frees=frees, stretches=stretches, **where).columns
    )
    blocks = list(map(Block, *columns, (sites.get(site_id, UNKNOWN_SITE) for site_id in site_ids)))
    failure = None
    if failed:
        failure = Block(failed["seq"] + 0.5, NEVER, NEVER, failed["requested_bytes"] or 1, stream=failed["stream"] or 0)
        failure.site, failure.step = sites.get(failed["site_id"], UNKNOWN_SITE), failed["step"] or 0
        blocks.append(failure)
    known = forms.load_forms(database, device["process_id"])
    sizes = [(block.site.site_id, block.requested) for block in blocks]
    for block, form in zip(blocks, forms.in_turn(known, device["ordinal"], sizes), strict=True):
        block.form = form
    return History(
        [Stretch(row["file_id"], row["start_seq"], row["end_seq"]) for row in stretches.to_pylist()],
        blocks,
        [Segment(**row) for row in database.rows(load("whatif/segments"), stretches=stretches, **where)],
        sites,
        known,
        device["gpu_threads"],
        failure,
    )
