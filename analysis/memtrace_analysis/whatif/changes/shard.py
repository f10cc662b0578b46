"""Shard parameters, gradients and optimizer state as FSDP2 does, with fully_shard on each repeated block and the root.

A block's parameters are gathered into one buffer and copied out, for forward and again for backward. Its gradients are
copied into one buffer and reduced to a shard. The root's parameters stay gathered from forward to backward.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from memtrace_analysis.errors import NotRecorded
from memtrace_analysis.whatif.changes.calls import Call, calls_of, matching, prefixes, repeated_patterns
from memtrace_analysis.whatif.changes.optimizer import temporaries
from memtrace_analysis.whatif.history import RECORD_AGAIN, Block, History

_GATHERING, _REDUCING = -1, -2  # FSDP's own streams, each with a cache of its own
_ROOT = ""


@dataclass
class _Pass:
    """A forward pass, and the backward pass that followed it."""

    forward: list[Block] = field(default_factory=list)
    backward: list[Block] = field(default_factory=list)


def sharded(history: History, ranks: int) -> History:
    units = matching(history, repeated_patterns(history))
    names = set(units.values())

    def unit_of(block: Block) -> str:
        return next((path for path in prefixes(block.owner or "") if path in names), _ROOT)

    parameters: dict[str, dict[object, int]] = defaultdict(dict)
    for block in history.blocks:
        if block.category == "parameter":
            parameters[unit_of(block)][block.owner or block] = block.requested
    if not parameters or not any(site.module for site in history.sites.values()):
        raise NotRecorded(
            "The trace does not show which blocks are the parameters of which module, so sharding cannot be replayed. "
            + ("No forward pass ran." if history.tensors else RECORD_AGAIN)
        )
    if ranks == 1:
        return history
    sizes = {unit: list(owned.values()) for unit, owned in parameters.items()}
    gradients: dict[str, list[Block]] = defaultdict(list)
    for block in history.blocks:
        if block.category == "gradient" and block.owner:
            gradients[unit_of(block)].append(block)

    temporary, blocks = temporaries(history), []
    for block in history.blocks:
        if block.category in ("parameter", "optimizer_state") or block in temporary:
            blocks.append(replace(block, requested=-(-block.requested // ranks)))
        elif not (block.category == "gradient" and block.owner) and not _is_bucket(block):
            blocks.append(block)
    calls = [call for call in calls_of(history, units) if call.module in sizes]
    for each in _passes(history):
        first, last = (each.forward or each.backward)[0].born, (each.backward or each.forward)[-1].born
        own = [call for call in calls if first <= call.start <= last]
        blocks += _gathered(sizes, own, first, last)
        blocks += _reduced(gradients, ranks, each, [call for call in own if call.phase == "backward"])
    return history.with_blocks(blocks)


def _is_bucket(block: Block) -> bool:
    return block.category == "communication" and "ddp" in block.site.origins


def _passes(history: History) -> list[_Pass]:
    passes: list[_Pass] = []
    for block in history.blocks:
        phase = block.site.phase
        if phase == "forward" and (not passes or passes[-1].backward or passes[-1].forward[-1].step != block.step):
            passes.append(_Pass())
        if passes and phase in ("forward", "backward"):
            getattr(passes[-1], phase).append(block)
    return passes


def _buffer(born: float, freed: float, size: int, stream: int = 0) -> Block:
    return Block(born, freed, freed, size, stream=stream)


def _gathered(sizes: dict[str, list[int]], calls: list[Call], first: float, last: float) -> Iterator[Block]:
    """In forward a buffer lasts until the next has been copied out. In backward the next is fetched ahead."""
    root = sizes.get(_ROOT, [])
    yield from (_buffer(first - 0.4, last + 0.2, size) for size in root)
    if root:
        yield _buffer(first - 0.45, calls[0].start - 0.2 if calls else first, sum(root), _GATHERING)
    for before, call, after in zip([None, *calls], calls, [*calls[1:], None], strict=False):
        whole = sizes[call.module]
        yield from (_buffer(call.start - 0.3, call.end + 0.2, size) for size in whole)
        if call.phase == "forward":
            freed = after.start - 0.25 if after and after.phase == "forward" else call.end + 0.2
            yield _buffer(call.start - 0.35, freed, sum(whole), _GATHERING)
        else:
            fetched = before.start - 0.2 if before and before.phase == "backward" else call.start - 0.35
            yield _buffer(fetched, call.start - 0.25, sum(whole), _GATHERING)


def _reduced(gradients: dict[str, list[Block]], ranks: int, each: _Pass, calls: list[Call]) -> Iterator[Block]:
    """A unit's whole gradients last until its backward ends, and their buffer until the next unit's does."""
    if not each.backward:
        return
    first, last = each.backward[0].born, each.backward[-1].born
    intervals = {call.module: (call.start, call.end) for call in calls} | {_ROOT: (first, last + 0.3)}
    ends = sorted(end for _, end in intervals.values())
    next_end = dict(itertools.pairwise([*ends, ends[-1] + 0.1]))
    for unit, (start, end) in intervals.items():
        live = [block for block in gradients.get(unit, ()) if block.born <= last < block.freed]
        if not live:
            continue
        total = sum(block.requested for block in live)
        is_new = live[0].born >= first
        for block in live:
            born = min(block.born, end) if is_new else (start + end) / 2
            yield _buffer(born, end + 0.26, block.requested)
        yield _buffer(end + 0.25, next_end[end] + 0.22, total)
        yield _buffer(end + 0.27, max(b.freed for b in live) if is_new else end + 0.28, -(-total // ranks), _REDUCING)
