"""The history of a job in which a finding has been mended. Each takes the sites that the finding is about."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import pairwise

from memtrace_analysis.whatif.changes.optimizer import temporaries
from memtrace_analysis.whatif.forms import Form
from memtrace_analysis.whatif.history import Block, History

Cure = Callable[[History, Collection[int]], History]
_STATE = ("parameter", "buffer", "optimizer_state", "gradient", "workspace")


def let_go(history: History, sites: Collection[int]) -> History:
    """Each block lasts only until its site makes the next, as when one variable holds it."""
    by_site: dict[int, list[Block]] = defaultdict(list)
    for block in history.blocks:
        if block.site.site_id in sites and block.category not in _STATE:
            by_site[block.site.site_id].append(block)
    ends = {block: after.born + 0.5 for own in by_site.values() for block, after in pairwise(own)}
    return _ended(history, ends)


def save_nothing(history: History, sites: Collection[int]) -> History:
    """Without autograd, an activation lasts until the next has been computed from it, and an input as long."""
    unused = [b for b in history.blocks if b.site.site_id in sites and b.freed_in != "backward"]
    ends = {block: after.born + 0.5 for block, after in pairwise(unused)}
    births = [block.born for block in history.blocks]
    latest: dict[tuple[int, int], Block] = {}
    for block in history.blocks:
        for source in _inputs(history, block.form) if block in ends and block.form else ():
            given = latest.get(source.key)
            # Freed with no allocation between them, it was the graph that kept it.
            if given and bisect_right(births, given.freed) == bisect_right(births, block.freed):
                ends.setdefault(given, ends[block])
        if block.category not in _STATE:
            latest[block.site.site_id, block.requested] = block
    return _ended(history, ends)


def _inputs(history: History, form: Form) -> list[Form]:
    """And theirs, since a linear layer saves its input while only what is computed from its result is an activation."""
    direct = [history.forms[source] for source in form.sources if source in history.forms]
    return direct + [history.forms[source] for each in direct for source in each.sources if source in history.forms]


def drop_before_running(history: History, sites: Collection[int]) -> History:
    starts = [block.born for block in history.blocks if block.site.phase == "forward"]
    loaded = [b for b in history.blocks if b.site.site_id in sites and b.category not in _STATE]
    return _ended(history, {b: starts[i] - 0.5 for b in loaded if (i := bisect_right(starts, b.born)) < len(starts)})


def drop_replaced(history: History, sites: Collection[int]) -> History:
    """Weights that were moved, and replaced by a cast before the model ran, never reach the device."""
    start = next((block.born for block in history.blocks if block.site.phase == "forward"), 0)
    return history.with_blocks(b for b in history.blocks if "module.to" not in b.site.origins or b.freed > start)


def keep_on_host(history: History, sites: Collection[int]) -> History:
    return history.with_blocks(b for b in history.blocks if b.site.site_id not in sites or b.category in _STATE)


def narrow_first(history: History, sites: Collection[int]) -> History:
    """The float32 blocks of these sites are made in 16 bits."""
    wide = {form.site_id for form in history.forms.values() if form.dtype == "float32"}.intersection(sites)
    return history.with_blocks(
        replace(block, requested=block.requested // 2) if block.site.site_id in wide else block
        for block in history.blocks
    )


def freeze(history: History, owners: Collection[str]) -> History:
    """Neither the gradients of these parameters are made, nor what later passes add to them."""
    kept = [block for block in history.blocks if block.category == "gradient" and block.owner in owners]
    kinds = {(block.site.site_id, block.requested, block.form) for block in kept}
    return history.with_blocks(b for b in history.blocks if (b.site.site_id, b.requested, b.form) not in kinds)


def share_buckets(history: History, sites: Collection[int]) -> History:
    """A gradient lasts only until DDP has copied it."""
    return _ended(history, {block: block.born + 0.5 for block in history.blocks if block.category == "gradient"})


def fuse_optimizer(history: History, sites: Collection[int]) -> History:
    brief = temporaries(history)
    return history.with_blocks(block for block in history.blocks if block not in brief)


def _ended(history: History, ends: dict[Block, float]) -> History:
    return history.with_blocks(b.until(ends[b]) if ends.get(b, b.freed) < b.freed else b for b in history.blocks)
