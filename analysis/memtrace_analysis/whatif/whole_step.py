"""Continues a history beyond its OOM: as an earlier step went on, or else with the least that was still to come."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from memtrace_analysis.whatif.changes.calls import calls_of, matching, prefixes, repeated_patterns
from memtrace_analysis.whatif.history import NEVER, Block, History

_ALIKE = 0.01  # of the live bytes: by how much a step's blocks may exceed those of one that stands for it


class Pending(NamedTuple):
    """What optimizers had yet to allocate."""

    gradient_bytes: int = 0
    state_bytes: int = 0


class WholeStep(NamedTuple):
    history: History  # without what is pending, which comes after changes to the passes
    is_known: bool  # or else it is a lower bound
    pending: Pending = Pending()
    layers: tuple[str, int] | None = None  # the one that failed, and how many like it were to follow


def whole_step(history: History, pending: Pending) -> WholeStep:
    failure = history.failure
    if failure is None:
        return WholeStep(history, True)
    for earlier, current in _earlier_periods(history, failure):
        if continued := _as_before(history, earlier, current):
            return WholeStep(continued, not any(pending), pending)
    is_in_a_step = failure.site.phase in ("forward", "backward", "optimizer") or failure.site.builds_graph
    if not is_in_a_step and not any(pending):
        return WholeStep(history, True)  # nothing is known to follow
    layer, later = _later_layers(history, failure)
    added = list(itertools.chain.from_iterable(later))
    sites = history.sites | dict(
        zip(itertools.count(-1, -1), {block.site.module: block.site for block in added}.values())
    )
    continued = replace(history, sites=sites).with_blocks([*history.blocks, *added])
    return WholeStep(continued, False, pending, (layer, len(later)) if later else None)


def _earlier_periods(history: History, failure: Block) -> Iterator[tuple[list[Block], list[Block]]]:
    """An earlier step and the failed one, the latest first. Then the same for the passes of the failed step."""
    steps = [list(run) for _, run in itertools.groupby(history.blocks, lambda block: block.step)]
    yield from ((step, steps[-1]) for step in reversed(steps[:-1]))
    if any(block.site == failure.site for step in steps[:-1] for block in step):
        return
    first = next((block.site for block in steps[-1] if block.site.phase == "forward"), None)
    runs = itertools.pairwise([None, *(block.site for block in steps[-1])])
    starts = [index for index, (before, site) in enumerate(runs) if site == first != before]
    passes = [steps[-1][start:end] for start, end in itertools.pairwise([*starts, None])]
    yield from ((each, passes[-1]) for each in reversed(passes[:-1]))


def _as_before(history: History, earlier: list[Block], current: list[Block]) -> History | None:
    """None unless the failed period was going as the earlier one went, with blocks that are no larger."""
    then, now = _by_occurrence(earlier), _by_occurrence(current)
    live = [block for block in history.blocks if block.freed == NEVER]
    excess = sum(
        max(block.requested - (then[key].requested if key in then else 0), 0)
        for key, block in now.items()
        if block.freed == NEVER and (key in then or block.site.phase != "other")
    )
    last = next(reversed(now), None)
    if last not in then or excess > _ALIKE * sum(block.requested for block in live):
        return None
    shift, end = current[-1].born - then[last].born, earlier[-1].born + 1

    def moved(block: Block) -> float:
        return max(block.freed + shift, current[-1].born + 0.1) if block.freed <= end else NEVER

    rest = {
        key: replace(block.until(moved(block)), born=block.born + shift)
        for key, block in then.items()
        if block.born > then[last].born
    }
    ended = {
        block: replace(block.until(moved(then[key])), freed_in=then[key].freed_in)
        for key, block in now.items()
        if key in then and block.freed == NEVER
    }
    # What the earlier period left, such as its output, lasts until it is replaced.
    ended |= {then[key]: then[key].until(block.born + 0.1) for key, block in rest.items() if then[key].freed == NEVER}
    return history.with_blocks([*(ended.get(block, block) for block in history.blocks), *rest.values()])


def _by_occurrence(blocks: list[Block]) -> dict[tuple[int, int], Block]:
    """By call site and count, without what is allocated only once."""
    counts: Counter[int] = Counter()
    found = {}
    for block in blocks:
        if not block.is_state or block.category == "gradient" or block.freed < NEVER:
            counts[block.site.site_id] += 1
            found[block.site.site_id, counts[block.site.site_id]] = block
    return found


def _later_layers(history: History, failure: Block) -> tuple[str, list[list[Block]]]:
    """A layer with the same weights as the two before the failed one is taken to keep what both of them kept."""
    calls = calls_of(history, matching(history, repeated_patterns(history))) if failure.site.phase == "forward" else []
    layer = calls[-1].module if calls and calls[-1].phase == "forward" else ""
    stem = layer.rstrip("0123456789")
    if [call.module for call in calls[-3:]] != [f"{stem}{int(layer[len(stem) :] or 0) - back}" for back in (2, 1, 0)]:
        return layer, []
    live = [block for block in history.blocks if block.freed == NEVER and not block.is_state]
    before, last = (
        [b for b in live if call.start <= b.born < after.start] for call, after in itertools.pairwise(calls[-3:])
    )
    shared = Counter((block.site.op, block.requested) for block in before)
    kept = []
    for block in last:
        shared[block.site.op, block.requested] -= 1
        kept += [block] if shared[block.site.op, block.requested] >= 0 else []
    weights: dict[str, set[tuple[str, int]]] = {}
    for block in history.blocks:
        own = next((path for path in prefixes(block.owner or "") if path.rstrip("0123456789") == stem != path), None)
        if own and block.owner and block.category == "parameter":
            weights.setdefault(own, set()).add((block.owner.removeprefix(own), block.requested))
    model, times = calls[-2].module, itertools.count(failure.born + 1)
    names = (f"{stem}{number}" for number in itertools.count(int(layer[len(stem) :]) + 1))
    later = itertools.takewhile(lambda name: kept and weights.get(name, ()) == weights.get(model), names)
    return layer, [[_moved_to(block, model, name, next(times)) for block in kept] for name in later]


def _moved_to(block: Block, layer: str, other: str, time: float) -> Block:
    module = block.site.module or ""
    site = block.site._replace(module=other + module.removeprefix(layer)) if layer in prefixes(module) else block.site
    return replace(block, born=time, site=site)


def with_pending(history: History, pending: Pending) -> History:
    """From the second step on, the state is live beside the activations. The gradients are live beside the state."""
    parameters = [block for block in history.blocks if block.category == "parameter" and block.freed == NEVER]
    if not any(pending) or not parameters:
        return history
    total, time = sum(block.requested for block in parameters), history.blocks[-1].born + 1
    state, gradients = (
        [
            replace(b, born=born, category=category, requested=int(b.requested * min(size / total, most)))
            for b in parameters
        ]
        for category, size, most, born in [
            ("optimizer_state", pending.state_bytes, 2, time),
            ("gradient", pending.gradient_bytes, 1, time + 2),
        ]
    )
    ends = {block: time + 1 for block in history.blocks if block.freed == NEVER and not block.is_state}
    return history.with_blocks([*history.freeing(ends).blocks, *(b for b in [*state, *gradients] if b.requested)])
