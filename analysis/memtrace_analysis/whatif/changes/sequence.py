"""The recorded sequence length, and which blocks grow with it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from memtrace_analysis.errors import NotRecorded
from memtrace_analysis.whatif.changes.batch import Batch
from memtrace_analysis.whatif.history import Block, History
from memtrace_analysis.whatif.scaling.dimensions import variables_of
from memtrace_analysis.whatif.scaling.flow import Flow
from memtrace_analysis.whatif.scaling.growth import Growth
from memtrace_analysis.whatif.scaling.node import Node


@dataclass(frozen=True)
class Sequence:
    length: int  # the longest that the model's input was seen to have
    growth: Growth
    varies: bool


def find_sequence(flow: Flow, batch: Batch | None) -> Sequence:
    """It is the one dimension of the model's input that is neither the batch nor given by a weight."""
    others = tuple(variable for dimensions in flow.ops.samples for variable in variables_of(dimensions[0]))
    others += batch.growth.variables if batch else ()
    degrees = flow.factors.degrees.copy()
    for variable in others:
        degrees.assume({variable: (0, 0)})

    def open_sizes(node: Node) -> list[int]:
        return [int(factor.size) for factor in node.factors if factor.size > 1 and degrees.is_open(factor.variable)]

    inputs = [node for node in flow.trained if not node.sources and len(node.shape) > 1 and open_sizes(node)]
    first = next((node for node in inputs if not batch or batch.growth.of_node(node)[0]), None)
    if first is None or len(open_sizes(first)) > 1:
        shown = f"the model's input is {list(first.shape)}" if first else "the model's input has no dimension for one"
        hint = "" if batch else " If one of its dimensions is the batch, give --recorded-batch-size N."
        raise NotRecorded(f"The trace shows no sequence: {shown}.{hint}")
    lengths = {
        sizes[0]
        for node in inputs
        if node.site == first.site and len(node.shape) == len(first.shape) and len(sizes := open_sizes(node)) == 1
    }
    growth = Growth(flow, max(lengths), others=others, is_batch=False)
    if not growth.reaches_the_model:
        raise NotRecorded("The trace shows no sequence that the model's tensors follow.")
    return Sequence(max(lengths), growth, len(lengths) > 1 or bool(batch and batch.lengths_vary))


def of_one_length(history: History, sequence: Sequence) -> History:
    """Each block becomes as it is in the pass that has the sequence's length."""
    growth, places = sequence.growth, dict(_places(history.blocks))
    of_that_length = {
        node
        for node in growth.flow.descendants(growth.inputs)
        if any(growth.of_variables((factor.variable,))[1] for factor in node.factors)
    }
    candidates = (block for block in places if growth.flow.node_of(block) in of_that_length)
    models = {places[block]: block for block in sorted(candidates, key=lambda block: block.requested)}
    return history.with_blocks(
        replace(block, requested=model.requested, tensor=model.tensor)
        if (model := models.get(places.get(block)))
        else block
        for block in history.blocks
    )


def _places(blocks: list[Block]) -> Iterator[tuple[Block, object]]:
    """A block's call site, and its position from the end of the call, since a first call can begin with more."""
    for site, run in itertools.groupby(blocks, lambda block: block.site.site_id):
        for position, block in enumerate(reversed([block for block in run if not block.is_state])):
            yield block, (site, position)
