"""Infer a block's category from the phases in which it was allocated and freed, where those are clear."""

from __future__ import annotations

from memtrace_analysis.importers.history import History, Mark
from torch_memtrace.replay.address_space import Block
from torch_memtrace.schema import Kind


def categorise(history: History) -> None:
    born: dict[Block, int] = {}  # positions in the events
    latest: dict[str | None, int] = {}  # the position of the latest step, and of the latest allocation in each phase

    def label(block: Block, position: int) -> None:
        block.category = block.category or _category(block, {what for what in latest if latest[what] > position})
        if block.category == "activation":
            history.sites.building_graphs.add(block.site_id)

    for position, (_, kind, block, *_) in enumerate(history.events):
        if kind == Kind.ALLOC:
            born[block] = latest[block.phase] = position
        elif kind == Mark.STEP_END:
            latest["step"] = position
        elif kind in (Kind.FREE, Kind.FREE_DEFERRED) and block in born:
            label(block, born.pop(block))
    for block, position in born.items():
        label(block, position)


def _category(block: Block, outlived: set[str | None]) -> str | None:
    """`outlived` has the phases that allocated while the block was live, and "step" if a step ended."""
    if block.phase == "backward":
        if outlived & {"step", "optimizer"} or block.freed_phase == "zero_grad":
            return "gradient"
    elif block.phase == "optimizer":
        if outlived & {"step", "forward", "backward"}:
            return "optimizer_state"
    elif block.phase is not None and block.freed_phase == "backward":
        return "activation"
    if block.phase == block.freed_phase in ("forward", "backward", "optimizer") and "step" not in outlived:
        return "temporary"
    return None
