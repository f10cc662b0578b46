"""The history of a job in which a finding has been fixed. Each takes the call sites that the finding is about."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import pairwise

from memtrace_analysis.whatif.changes.optimizer import temporaries
from memtrace_analysis.whatif.history import Block, History
from memtrace_analysis.whatif.shapes import TensorInfo

Fix = Callable[[History, Collection[int]], History]
_STATE = ("parameter", "buffer", "optimizer_state", "gradient", "workspace")


def keep_only_latest(history: History, sites: Collection[int]) -> History:
    """Each block lasts only until its call site allocates the next, as when one variable holds it."""
    by_site: dict[int, list[Block]] = defaultdict(list)
    for block in history.blocks:
        if block.site.site_id in sites and block.category not in _STATE:
            by_site[block.site.site_id].append(block)
    ends = {block: after.born + 0.5 for own in by_site.values() for block, after in pairwise(own)}
    return _freed_earlier(history, ends)


def no_grad(history: History, sites: Collection[int]) -> History:
    """Without autograd, an activation lasts until the next has been computed from it, and an input as long."""
    unused = [b for b in history.blocks if b.site.site_id in sites and b.freed_in != "backward"]
    ends = {block: after.born + 0.5 for block, after in pairwise(unused)}
    births = [block.born for block in history.blocks]
    latest: dict[tuple[int, int], Block] = {}
    for block in history.blocks:
        for source in _inputs(history, block.tensor) if block in ends and block.tensor else ():
            given = latest.get(source.key)
            # Freed with no allocation between them, it was the graph that kept it.
            if given and bisect_right(births, given.freed) == bisect_right(births, block.freed):
                ends.setdefault(given, ends[block])
        if block.category not in _STATE:
            latest[block.key] = block
    return _freed_earlier(history, ends)


def _inputs(history: History, tensor: TensorInfo) -> list[TensorInfo]:
    """And theirs, since a linear layer saves its input while only what is computed from its result is an activation."""
    direct = [history.tensors[source] for source in tensor.sources if source in history.tensors]
    return direct + [history.tensors[source] for each in direct for source in each.sources if source in history.tensors]


def free_before_forward(history: History, sites: Collection[int]) -> History:
    starts = [block.born for block in history.blocks if block.site.phase == "forward"]
    loaded = [b for b in history.blocks if b.site.site_id in sites and b.category not in _STATE]
    return _freed_earlier(
        history, {b: starts[i] - 0.5 for b in loaded if (i := bisect_right(starts, b.born)) < len(starts)}
    )


def cast_before_moving(history: History, sites: Collection[int]) -> History:
    """Weights that were moved, and replaced by a cast before the model ran, never reach the device."""
    start = next((block.born for block in history.blocks if block.site.phase == "forward"), 0)
    return history.without(lambda block: "module.to" in block.site.origins and block.freed <= start)


def keep_on_host(history: History, sites: Collection[int]) -> History:
    return history.without(lambda block: block.site.site_id in sites and block.category not in _STATE)


def use_16_bits(history: History, sites: Collection[int]) -> History:
    """The float32 blocks of these sites are made in 16 bits."""
    wide = {tensor.site_id for tensor in history.tensors.values() if tensor.dtype == "float32"}.intersection(sites)
    return history.with_blocks(
        replace(block, requested=block.requested // 2) if block.site.site_id in wide else block
        for block in history.blocks
    )


def freeze(history: History, owners: Collection[str]) -> History:
    """Remove the gradients of these parameters, and what later passes add to them."""
    kinds = {(b.key, b.tensor) for b in history.blocks if b.category == "gradient" and b.owner in owners}
    return history.without(lambda block: (block.key, block.tensor) in kinds)


def share_buckets(history: History, sites: Collection[int]) -> History:
    """A gradient lasts only until DDP has copied it."""
    return _freed_earlier(
        history, {block: block.born + 0.5 for block in history.blocks if block.category == "gradient"}
    )


def fuse_optimizer(history: History, sites: Collection[int]) -> History:
    temporary = temporaries(history)
    return history.without(lambda block: block in temporary)


def _freed_earlier(history: History, ends: dict[Block, float]) -> History:
    return history.freeing({block: time for block, time in ends.items() if time < block.freed})
