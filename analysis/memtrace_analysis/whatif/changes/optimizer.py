"""Another optimizer: one with no state, one with no temporaries, or one with a byte for each element of state."""

import itertools
from collections.abc import Container
from dataclasses import replace

from memtrace_analysis.errors import NotRecorded
from memtrace_analysis.whatif.history import NEVER, RECORD_AGAIN, Block, History
from memtrace_analysis.whatif.shapes import item_bytes

_FEWEST_QUANTISED = 4096  # elements; bitsandbytes' min_8bit_size


def with_optimizer(history: History, kind: str, in_32_bits: Container[str | None]) -> History:
    """None of the three makes temporaries. An 8-bit one keeps the state of the weights `in_32_bits` so."""
    temporary = temporaries(history)
    if not temporary and not any(block.category == "optimizer_state" for block in history.blocks):
        raise NotRecorded(
            "The trace shows no optimizer's state or temporaries on this GPU, so another optimizer would change "
            "nothing in it. If the job has one, record it up to the end of its second step."
        )
    blocks = [block for block in history.blocks if block not in temporary]
    if kind == "sgd":
        blocks = [block for block in blocks if block.category != "optimizer_state"]
    elif kind == "8bit":
        widths = {tensor.site_id: item_bytes(tensor.dtype) for tensor in history.tensors.values() if tensor.dtype}
        blocks = [
            _quantised(block, widths, block.owner in in_32_bits) if block.category == "optimizer_state" else block
            for block in blocks
        ]
    return history.with_blocks(blocks)


def temporaries(history: History) -> set[Block]:
    """What an optimizer's step freed again. A closure's blocks last into its forward pass, and are not among them."""
    found: set[Block] = set()
    runs = [list(run) for _, run in itertools.groupby(history.blocks, lambda block: block.site.phase == "optimizer")]
    for run, following in itertools.zip_longest(runs, runs[1:]):
        if run[0].site.phase == "optimizer":
            end = following[0].born if following else NEVER
            found.update(b for b in run if b.category not in ("optimizer_state", "parameter") and b.freed <= end)
    return found


def _quantised(block: Block, widths: dict[int, int], is_in_32_bits: bool) -> Block:
    width = item_bytes(block.tensor.dtype) if block.tensor and block.tensor.dtype else widths.get(block.site.site_id)
    if width is None:
        raise NotRecorded(f"This trace does not show the dtype of the optimizer's state. {RECORD_AGAIN}")
    elements = max(block.requested // width, 1)
    return replace(block, requested=4 * elements if is_in_32_bits or elements < _FEWEST_QUANTISED else elements)
