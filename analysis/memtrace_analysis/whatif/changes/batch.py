"""The recorded batch size, and which blocks grow with it."""

import math
from collections import defaultdict
from collections.abc import Iterator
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
        growth = Growth(flow, [size], shapes) if size > 1 else OneSample(flow, shapes)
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
    by_site: dict[object, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for block in history.blocks:
        node = growth.flow.node_of(block)
        if node in growth.flow.trained and not node.sources and growth.of_node(node) == (1, 1):
            by_site[node.site.site_id, len(node.shape)][block.step].add(math.prod(node.shape))
    return any(_differ(list(steps.values())) for steps in by_site.values())


def _differ(steps: list[set[int]]) -> bool:
    """With one step, its passes are all that can be compared."""
    return len(set(map(max, steps))) > 1 or (len(steps) == 1 and len(steps[0]) > 1)


def first_outputs(history: History) -> Iterator[tuple[int, Shape]]:
    """The step and the shape of each result of the first op that used a weight in a forward pass."""
    uses = [
        block
        for block in history.blocks
        if block.site.phase == "forward" and block.tensor and len(block.tensor.shape or ()) > 1
        if len({source < 0 for source in block.tensor.sources}) == 2
    ]
    first = next((block.site for block in uses if block.site.builds_graph), uses[0].site if uses else None)
    return ((block.step, block.tensor.shape or ()) for block in uses if block.site == first and block.tensor)
