"""How far off a replay can be, and why a prediction is unknown."""

import itertools
from collections import Counter

from memtrace_analysis.errors import CannotTell
from memtrace_analysis.result import Row
from memtrace_analysis.text import words
from memtrace_analysis.whatif.allocator import Allocator
from memtrace_analysis.whatif.capacity import Capacity, profile_of, recorded_profile
from memtrace_analysis.whatif.changes import Changes
from memtrace_analysis.whatif.changes.batch import COMPILED, Batch
from memtrace_analysis.whatif.changes.resize import Sizes
from memtrace_analysis.whatif.history import History

_ONE_SAMPLE = "With a batch of 1, this model skips copies that a larger batch needs. Record it with a batch of 2."
_LENGTHS_VARY = (
    "The batches vary in length, and another batch size would put other samples together. With the longest that the "
    "job allows as --sequence-length, this gives the worst case."
)
_USUAL, _ROUGH = 0.02, 0.05  # errors; the second is for FSDP's buffers, and another generation's kernels
_FIRST_WITH_FLASH = 80  # compute capability


def error_of(changes: Changes, device: Row, history: History) -> float:
    """A job whose tensors come within this share of the GPU's memory may or may not fit."""
    before, after = recorded_profile(device), profile_of(changes.gpu) if changes.gpu else None
    had = before.capability if before else _FIRST_WITH_FLASH
    crosses_flash = after is not None and (had < _FIRST_WITH_FLASH) != (after.capability < _FIRST_WITH_FLASH)
    if after and crosses_flash and any("attention" in tensor.op for tensor in history.tensors.values()):
        raise CannotTell(f"On the {after.name}, PyTorch would choose other kernels for attention.")
    if changes.shard or (after and after.capability != had):
        return _ROUGH
    return _USUAL if changes.batch_size or changes.sequence_length or changes.optimizer or changes.checkpoint else 0


def of_the_batch(batch: Batch, changes: Changes) -> str | None:
    if batch.skips_copies and changes.batch_size != 1:
        raise CannotTell(_ONE_SAMPLE)
    return _LENGTHS_VARY if batch.lengths_vary and not changes.sequence_length else None


def too_close(error: float, capacity: Capacity) -> str:
    if capacity.doubt > error:
        return "Cards of this size differ by more than the job leaves free. Name the card with --gpu."
    return f"The job comes within {error:.0%} of the GPU's memory, and the replay can be off by that much."


def check_reserve(allocator: Allocator, capacity: Capacity) -> None:
    reserve = allocator.settings.reserve
    size = reserve if reserve > 1 else reserve * (capacity.total or 0)
    if allocator.settings.expandable and 0 < size < allocator.peak_reserved:
        raise CannotTell("The job outgrows expandable_segments_reserve, and what follows from that is not modelled.")


def unknown_growth(history: History, sizes: Sizes) -> str:
    """Names the line whose blocks leave the most doubt at the highest possible peak."""
    if sizes.limit:
        return f"The job splits or slices its data at {sizes.limit:,} rows, and the trace shows nothing beyond that."
    pairs = list(zip(history.blocks, sizes.greatest, strict=True))
    changes = sorted(each for block, size in pairs for each in ((block.born, size), (block.freed, -size)))
    _, time = max(zip(itertools.accumulate(size for _, size in changes), (time for time, _ in changes), strict=True))
    live = [(b, size - least) for (b, size), least in zip(pairs, sizes.least, strict=True) if b.born <= time < b.freed]
    by_line: Counter[object] = Counter()
    for block, spread in live:
        by_line[block.site.file, block.site.line] += spread
    block, _ = max(live, key=lambda each: (by_line[each[0].site.file, each[0].site.line], each[1]))
    shape = f" of shape {list(block.tensor.shape)}" if block.tensor and block.tensor.shape else ""
    where = words.call_site(block.site._asdict())
    text = f"The trace does not show how some large tensors would grow, such as one{shape} from {where}."
    return f"{text} {COMPILED}" if block.site.is_compiled else text
