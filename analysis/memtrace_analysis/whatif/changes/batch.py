"""The recorded batch size, and which blocks grow with it."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from memtrace_analysis.errors import CannotTell
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.text import words
from memtrace_analysis.whatif.history import History
from memtrace_analysis.whatif.scaling.flow import Flow
from memtrace_analysis.whatif.scaling.growth import Growth
from memtrace_analysis.whatif.scaling.one_sample import OneSample
from memtrace_analysis.whatif.shapes import Shape

COMPILED = "Compiled code hides its tensors' shapes. Record two steps with TORCH_COMPILE_DISABLE=1."


class Loader(NamedTuple):
    size: int
    name: str
    shapes: list[Shape]


@dataclass(frozen=True)
class Batch:
    size: int
    loader: str | None  # which has that size, unless the user gave it
    growth: Growth
    lengths_vary: bool
    skips_copies: bool


def loaders_of(process: Process) -> list[Loader]:
    """The likeliest to be the training loop's comes first: the last that began before the first step."""
    entries = process.facts.get("batches")
    found = []
    for order, entry in enumerate(entries if isinstance(entries, list) else ()):
        match entry:
            case {"size": int(size), "step": int(step), "shapes": list(shapes), "line": int() | None} if size > 0:
                place = words.where(entry) if isinstance(entry.get("file"), str) else ""
                own = [tuple(shape) for shape in shapes if isinstance(shape, list)]
                found.append((step, -order, Loader(size, "the DataLoader" + (place and f" read at {place}"), own)))
    return [loader for *_, loader in sorted(found)]


def find_batch(history: History, flow: Flow, loaders: list[Loader], given: int | None) -> Batch:
    loaded = [shape for loader in loaders if loader.size == given for shape in loader.shapes]
    candidates = [Loader(given, "", loaded)] if given else loaders
    for size, name, shapes in candidates:
        growth = Growth(flow, size, shapes) if size > 1 else OneSample(flow, shapes)
        if growth.reaches_the_model:
            skips_copies = isinstance(growth, OneSample) and growth.skips_copies
            return Batch(size, name or None, growth, _lengths_vary(history, growth), skips_copies)
    if any(site.is_compiled for site in history.sites.values()):
        raise CannotTell(COMPILED)
    source = f"that of {candidates[0].name}" if candidates[0].name else "the one given"
    raise CannotTell(
        f"No dimension of the model's input can be shown to be the batch size, {candidates[0].size:,}, which is "
        f"{source}. If the model gets another, give that with --recorded-batch-size N."
    )


def _lengths_vary(history: History, growth: Growth) -> bool:
    """Whether full batches come in different shapes, as when each is padded to its longest sample."""
    by_site: dict[tuple[int, str, int, bool], dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for block in history.blocks:
        node = growth.flow.node_of(block)
        if node and node in growth.flow.trained and growth.of_node(node)[0]:
            by_site[node.site.site_id, node.op, len(node.shape), not node.sources][block.step].add(
                math.prod(node.shape)
            )
    compared = [len(set(map(max, steps.values()))) > 1 for steps in by_site.values() if len(steps) > 1]
    if compared:
        return sum(compared) > len(compared) / 2
    return any(len(sizes) > 1 for (*_, is_input), steps in by_site.items() if is_input for sizes in steps.values())
