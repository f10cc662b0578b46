"""Say what a block was, where the phases in which it came and went leave little doubt."""

from __future__ import annotations

from typing import NamedTuple

from memtrace_analysis.importers.history import History, Mark
from torch_memtrace.replay.address_space import Block
from torch_memtrace.schema import Kind


class _Progress(NamedTuple):
    """How often each sign of the training loop has been seen."""

    steps: int
    optimizer_allocations: int
    model_allocations: int


def categorise(history: History) -> None:
    steps = optimizer = model = 0
    born: dict[Block, tuple[int, int, int]] = {}
    for _, kind, block, *_ in history.events:
        if kind == Kind.ALLOC:
            optimizer += block.phase == "optimizer"
            model += block.phase in ("forward", "backward")
            born[block] = (steps, optimizer, model)
        elif kind == Mark.STEP_END:
            steps += 1
        elif kind in (Kind.FREE, Kind.FREE_DEFERRED) and block in born:
            _label(history, block, _Progress(*born.pop(block)), _Progress(steps, optimizer, model))
    for block, then in born.items():
        _label(history, block, _Progress(*then), _Progress(steps, optimizer, model))


def _label(history: History, block: Block, then: _Progress, now: _Progress) -> None:
    block.category = block.category or _category(block, then, now)
    if block.category == "activation":
        history.sites.building_graphs.add(block.site_id)


def _category(block: Block, then: _Progress, now: _Progress) -> str | None:
    outlived_step = now.steps > then.steps
    if block.phase == "backward":
        if outlived_step or now.optimizer_allocations > then.optimizer_allocations or block.freed_phase == "zero_grad":
            return "gradient"
    elif block.phase == "optimizer":
        if outlived_step or now.model_allocations > then.model_allocations:
            return "optimizer_state"
    elif block.phase is not None and block.freed_phase == "backward":
        return "activation"
    if block.phase == block.freed_phase and block.phase in ("forward", "backward", "optimizer") and not outlived_step:
        return "temporary"
    return None
