"""The history of a job that frees blocks at their last use, or makes them only as large as they need to be."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import groupby, zip_longest

from memtrace_analysis.result import Row
from memtrace_analysis.whatif.history import NEVER, Block, History


def without_waste(history: History, changes: Collection[Row]) -> History:
    """`changes` are rows of findings/waste/changes.sql."""
    by_block = {row["allocation_id"]: row for row in changes if row["allocation_id"] is not None}
    by_site = {(row["site_id"], row["size"]): row for row in changes if row["allocation_id"] is None}
    ends, shares = {}, {}
    for block in history.blocks:
        row = by_block.get(block.born) or by_site.get(block.key) or by_site.get((block.site.site_id, None))
        if row and block.category != "workspace":  # which the first of an op's calls allocates beside its result
            if row["share"] is not None:
                shares[block] = row["share"]
            elif (end := row["last_use_seq"] + (0 if row["allocation_id"] else block.born) + 0.5) < block.freed:
                ends[block] = end
    shares |= _gradients_of(history, shares) | dict.fromkeys(_casts_of(history, shares), 0)
    return _resized(history, shares).freeing(ends)


def one_sample_at_a_time(history: History, sites: Collection[int], samples: int) -> History:
    """A call's results, which outlast it, stay whole, since they are concatenated."""
    runs = [list(run) for _, run in groupby(history.blocks, lambda block: block.site.site_id in sites)]
    shares = {}
    for call, following in zip_longest(runs, runs[1:]):
        end = following[0].born if following else NEVER
        for block in call if call[0].site.site_id in sites else ():
            if block.category != "workspace" and (block.freed < end or call[-1] is history.failure):
                shares[block] = 1 / samples
    return _resized(history, shares)


def _resized(history: History, shares: Mapping[Block, float]) -> History:
    return history.with_blocks(
        replace(block, requested=math.ceil(block.requested * shares[block])) if block in shares else block
        for block in history.blocks
    )


def _gradients_of(history: History, shares: Mapping[Block, float]) -> dict[Block, float]:
    """A tensor's gradient has its size. Nothing else links the two, so a size that other tensors have is left alone."""
    by_size = {block.requested: share for block, share in shares.items() if block.site.builds_graph}
    others = {block.requested for block in history.blocks if block.site.phase != "backward" and block not in shares}
    return {
        block: by_size[block.requested]
        for block in history.blocks
        if block.site.phase == "backward" and block.requested in by_size and block.requested not in others
    }


def _casts_of(history: History, shares: Mapping[Block, float]) -> list[Block]:
    """Autocast's copies of weights that would have had that dtype already."""
    sizes = {block.requested * share for block, share in shares.items() if block.category == "parameter" and share}
    return [
        block
        for block in history.blocks
        if block.requested in sizes and block.site.phase in ("forward", "backward")
        if block.tensor and block.tensor.op == "aten::_to_copy" and block.tensor.sources[:1] < (0,)
    ]
