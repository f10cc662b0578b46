"""The least and the greatest size of each block, with another batch size or sequence length."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from memtrace_analysis.whatif.changes import sum_workspace
from memtrace_analysis.whatif.changes.sum_workspace import SumWorkspace
from memtrace_analysis.whatif.history import Block, History
from memtrace_analysis.whatif.scaling.degrees import Bounds
from memtrace_analysis.whatif.scaling.growth import Growth


class Sizes(NamedTuple):
    least: list[int]
    greatest: list[int]
    limit: int | None  # the size at which the job would split its input, if it is passed


class Resizable:
    def __init__(self, history: History, growths: Sequence[Growth]) -> None:
        self.history = _with_sum_workspaces(history, growths) if growths and history.gpu_threads else history
        self._degrees = [tuple(_degrees(block, growth, history) for growth in growths) for block in self.history.blocks]
        self._limits = [
            [(most / size, most) for size, elements, most in history.size_limits if (size, elements) in sizes]
            for sizes in (growth.sizes if history.size_limits else () for growth in growths)
        ]

    def at(self, scales: Sequence[float]) -> Sizes:
        """`scales` has one for each growth. Beyond a size at which the job would split its input, anything may stop."""
        limits = [min(own, default=(math.inf, 0)) for own in self._limits]
        lowest = [min(scale, ratio) for scale, (ratio, _) in zip(scales, limits, strict=True)]
        factors = {
            degrees: [
                math.prod(pick(scale**low, scale**high) for scale, (low, high) in zip(own, degrees, strict=True))
                for pick, own in ((min, lowest), (max, scales))
            ]
            for degrees in set(self._degrees)
        }
        pairs = list(zip(self.history.blocks, map(factors.__getitem__, self._degrees), strict=True))
        least, greatest = ([_size(block, factor[end]) for block, factor in pairs] for end in (0, 1))
        passed = (most for scale, (ratio, most) in zip(scales, limits, strict=True) if scale > ratio)
        return Sizes(least, greatest, next(passed, None))


def _size(block: Block, factor: float) -> int:
    return block.size_at(factor) if isinstance(block, SumWorkspace) else math.ceil(block.requested * factor - 1e-3)


def _degrees(block: Block, growth: Growth, history: History) -> Bounds:
    """A failed request has no shape, but is the result of its op."""
    node = growth.flow.node_of(block)
    is_failure = history.failure is not None and block.born == history.failure.born
    if node and (isinstance(block, SumWorkspace) or (is_failure and node.dimensions is None and not block.is_state)):
        return growth.of_inputs(node)
    return growth.of_block(block)


def _with_sum_workspaces(history: History, growths: Sequence[Growth]) -> History:
    made = [
        workspace
        for block in history.blocks
        if block.tensor and block.tensor.op == "aten::sum"
        if any((n := each.flow.node_of(block)) and each.of_inputs(n)[1] and not each.of_node(n)[1] for each in growths)
        if (workspace := sum_workspace.of_sum(block, history.gpu_threads or 0))
    ]
    sites = {workspace.site.site_id for workspace in made}
    kept = (
        block for block in history.blocks if not (block.site.site_id in sites and sum_workspace.is_workspace(block))
    )
    return history.with_blocks([*kept, *made])
