"""Another sequence length. What grows with the batch grows with that too, and attention's scores with its square."""

import math
from dataclasses import replace
from fractions import Fraction

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.whatif.changes.batch import Batch
from memtrace_analysis.whatif.history import Block, History


def recorded_length(batch: Batch) -> int:
    """The first layer gives [batch, sequence, width], or has the sequence first."""
    if batch.shape is None or len(batch.shape) != 3 or batch.size not in batch.shape[:2]:
        raise MemtraceError(
            "The trace shows no sequence: the model's first layer gave "
            f"{list(batch.shape) if batch.shape else 'nothing that was seen'}, and not [batch, sequence, width]."
        )
    return batch.shape[1] if batch.shape[0] == batch.size else batch.shape[0]


def with_length(history: History, batch: Batch, length: int) -> History:
    recorded = recorded_length(batch)
    factor = Fraction(length, recorded)
    widths = {
        size
        for block in history.blocks
        if block.category == "parameter" and block.tensor
        for size in block.tensor.shape or ()
    }

    def resized(block: Block) -> Block:
        if (sizing := block.sizing) is not None:
            return replace(block, sizing=lambda scale: sizing(scale * factor))
        power = _power(block, batch.size, recorded, recorded in widths)
        return replace(block, requested=math.ceil(block.requested * factor**power)) if power else block

    return history.with_blocks(map(resized, history.blocks))


def _power(block: Block, batch: int, length: int, is_also_a_width: bool) -> int:
    shape = block.tensor.shape if block.tensor else None
    if shape is None:
        return block.degree
    if not block.degree and (block.site.phase != "forward" or block.category in ("parameter", "buffer", "workspace")):
        return 0
    could_be_hidden = is_also_a_width and (len(shape) == 2 or shape[:-2] == (batch,))
    if shape[-2:] == (length, length) and not could_be_hidden:
        return 2
    if not block.degree:  # a table of positions or a mask, unless it could be a cast of a weight
        return int(length in shape and (len(shape) > 2 or not is_also_a_width))
    if block.degree == 2:
        return 2
    return int(math.prod(shape) >= batch * (length - 1) and _has_sequence(shape, length))


def _has_sequence(shape: tuple[int, ...], length: int) -> bool:
    """One of its sizes is the sequence, perhaps shifted by a token or folded into the batch."""
    return any(size % near == 0 for size in shape for near in (length, length + 1, max(length - 1, 1)))
