"""Recompute chosen modules in backward, as torch.utils.checkpoint does with use_reentrant=False.

A call then keeps its inputs instead of what it saved, and runs again when backward reaches it.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import replace

from memtrace_analysis.errors import CannotTell, MemtraceError, NotRecorded
from memtrace_analysis.whatif.changes.calls import Call, calls_of, matching, prefixes, repeated_patterns, trained_blocks
from memtrace_analysis.whatif.history import NEVER, RECORD_AGAIN, Block, History

AUTOMATIC = "auto"
Key = tuple[int, int]


def patterns_in(history: History, text: str) -> list[str]:
    if not history.tensors:
        raise NotRecorded(
            "This trace does not show its modules' inputs and outputs, so activation checkpointing cannot be replayed. "
            + RECORD_AGAIN
        )
    repeated = trained_blocks(history) or repeated_patterns(history)
    patterns = repeated if text == AUTOMATIC else text.split(",")
    unmatched = [pattern for pattern in patterns if not matching(history, [pattern])]
    if unmatched or not patterns:
        some = sorted(
            {site.module for site in history.sites.values() if site.module}, key=lambda path: (len(path), path)
        )
        hint = f"Its repeated modules are {', '.join(repeated[:4])}." if repeated else f"It has {', '.join(some[:6])}."
        lack = f"No module that ran matches {unmatched[0]!r}." if unmatched else "The model has no numbered modules."
        raise MemtraceError(f"{lack} {hint if some else 'The trace shows no module, as with compiled code.'}")
    return patterns


def checkpointed(history: History, patterns: list[str]) -> History:
    units = matching(history, patterns)
    if any("checkpoint" in site.origins and site.module in units for site in history.sites.values()):
        raise CannotTell("These modules are checkpointed already, and a second level of that is not modelled.")
    calls = calls_of(history, units)
    inputs, outputs = _inputs_and_outputs(history, units)
    by_key: dict[Key, list[Block]] = defaultdict(list)
    for block in history.blocks:
        by_key[block.key].append(block)
    backward = _Backward(history, calls)

    frees: dict[Block, float] = {}
    needed: dict[Block, float] = {}
    again: list[Block] = []
    for call in calls:
        if call.phase != "forward" or not any(block.site.builds_graph for block in call.blocks):
            continue
        left = [block for block in call.blocks if block.freed > call.end + 1]
        results = set({block.key: block for block in left if block.key in outputs}.values())
        saved = [block for block in left if block.freed_in == "backward" or backward.never_comes(block)]
        inner = [block for block in saved if block not in results and block.category == "activation"]
        if not (own := inner or [block for block in saved if block in results]):
            continue
        start, end = backward.of(call, own)
        used_until = _last_uses(history, call)
        for block in inner:
            frees[block] = backward.next_after(call.end) if _is_cached_cast(block) else used_until[block]
        for key in inputs[call.module]:
            earlier = by_key[key][: bisect_left(by_key[key], call.start, key=lambda block: block.born)]
            if earlier and earlier[-1].freed > call.start:
                needed[earlier[-1]] = max(needed.get(earlier[-1], 0), end)
        if inner and start < NEVER:
            own = [*inner, *(block for block in results if block in saved and block.freed > start)]
            frees |= dict.fromkeys(own[len(inner) :], start - 0.1)
            again += _recomputed(call, {block: backward.last_use(block) for block in own}, start)
    for block, time in needed.items():
        frees[block] = max(frees.get(block, block.freed), time)
    return history.with_blocks([*history.freeing(frees).blocks, *again])


def _inputs_and_outputs(history: History, units: dict[str, str]) -> tuple[dict[str, set[Key]], set[Key]]:
    """The blocks that each module reads from outside it, and those that something outside reads of a module's."""
    inputs: dict[str, set[Key]] = defaultdict(set)
    outputs: set[Key] = set()
    for tensor in history.tensors.values():
        reader = history.sites.get(tensor.site_id)
        if reader is None or reader.phase == "backward":
            continue
        for source in filter(None, map(history.tensors.get, tensor.sources)):
            maker = history.sites.get(source.site_id)
            inside, origin = units.get(reader.module or ""), units.get((maker and maker.module) or "")
            if inside != origin:
                inputs[inside or ""].add(source.key)
                outputs.add(source.key)
    return inputs, outputs


def _last_uses(history: History, call: Call) -> dict[Block, float]:
    """When Python frees each block: after the last op that reads it, or the module that it was passed to."""
    blocks, latest = call.blocks, dict[Key, int]()
    readers = list(range(len(blocks)))
    for index, block in enumerate(blocks):
        for source in filter(None, map(history.tensors.get, block.tensor.sources if block.tensor else ())):
            if source.key in latest:
                readers[latest[source.key]] = index
        latest[block.key] = index
    ends = {}
    for block, last in zip(blocks, readers, strict=True):
        reader, own = blocks[last].site, set(prefixes(block.site.module or ""))
        callee = next((path for path in prefixes(reader.module or "") if path not in own), None)
        while last + 1 < len(blocks) and (
            (site := blocks[last + 1].site) == reader or callee in prefixes(site.module or "")
        ):
            last += 1
        ends[block] = blocks[last].born + 0.5
    return ends


def _is_cached_cast(block: Block) -> bool:
    """Autocast keeps its copy of a weight until its region ends."""
    tensor = block.tensor
    return (
        tensor is not None
        and tensor.op == "aten::_to_copy"
        and min(tensor.sources, default=0) < 0
        and block.site.op != "aten::to"
    )


def _recomputed(call: Call, saved: dict[Block, float], start: float) -> list[Block]:
    """Copies of the call's blocks, just before `start`. Recomputation stops once it has all that was saved."""
    last = max(block.born for block in saved)

    def moved(time: float) -> float:
        return start + 0.1 * (min(time, last + 1) - call.start) / (last + 2 - call.start)

    return [
        replace(
            block.until(max(saved[block], start + 0.2) if block in saved else moved(block.freed)),
            born=moved(block.born),
        )
        for block in call.blocks
        if block.born <= last and block.category != "workspace"
    ]


class _Backward:
    def __init__(self, history: History, calls: list[Call]) -> None:
        self._blocks, self._is_cut_off = history.blocks, history.failure is not None
        self._times = [block.born for block in history.blocks if block.site.phase not in ("forward", None)]
        self._calls: dict[str, list[Call]] = defaultdict(list)
        for call in calls:
            if call.phase == "backward":
                self._calls[call.module].append(call)

    def last_use(self, block: Block) -> float:
        """Autograd frees what a node saved after it has summed the node's results, but a recomputed tensor before."""
        index, time = bisect_left(self._blocks, block.freed, key=lambda each: each.born), block.freed
        while time < NEVER and index and self._blocks[index - 1].site.op == "aten::sum":
            index -= 1
            time = self._blocks[index].born - 0.1
        return time

    def never_comes(self, block: Block) -> bool:
        return self._is_cut_off and block.freed == NEVER

    def next_after(self, time: float) -> float:
        """When the forward pass that was running at `time` is over."""
        index = bisect_right(self._times, time)
        return self._times[index] - 0.5 if index < len(self._times) else NEVER

    def of(self, call: Call, saved: list[Block]) -> tuple[float, float]:
        """When backward reaches the call, and when it leaves it: around the frees of what the call saved."""
        first, last = min(block.freed for block in saved), max(block.freed for block in saved)
        passes = self._calls[call.module]
        begun = passes[: bisect_right(passes, first, key=lambda each: each.start)][-1:]
        start = min([first, *(each.start for each in begun if each.start > call.end)])
        return start - 0.3, last + 0.1
