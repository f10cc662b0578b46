"""A batch of 1 leaves no mark on sizes or strides, so it is followed from tensor to tensor, and not by dimension."""

import math
from collections.abc import Collection, Iterator

from memtrace_analysis.whatif.scaling.degrees import Bounds
from memtrace_analysis.whatif.scaling.dimensions import Size, shape_of, variables_of
from memtrace_analysis.whatif.scaling.flow import Flow
from memtrace_analysis.whatif.scaling.growth import NO, Growth
from memtrace_analysis.whatif.scaling.node import Node
from memtrace_analysis.whatif.shapes import Shape

_SMALL_PARTS = 200  # of the largest tensor


class OneSample(Growth):
    def __init__(self, flow: Flow, shapes: Collection[Shape]) -> None:
        self._weights = {shape_of(view.dimensions) for node in flow.nodes for made, view in node.inputs if not made}
        super().__init__(flow, 1, shapes)

    @property
    def sizes(self) -> set[tuple[Size, int]]:
        found = (own for node in self.flow.nodes if self.of_node(node)[1] for own in node.all_dimensions)
        return {(size, math.prod(shape)) for shape in map(shape_of, found) for size in shape[:2]}

    @property
    def skips_copies(self) -> bool:
        """Whether it merges the batch with a dimension that is not next to it, for which a larger one is copied."""
        grown = [node for node in self.flow.nodes if self.of_node(node)[0] and node.site.phase != "backward"]
        least = max((math.prod(node.shape) for node in grown), default=0) / _SMALL_PARTS
        for node in grown:
            given = zip(node.inputs, node.tensor.layouts[1:], strict=False) if node.tensor else ()
            for index, ((made, _), seen) in enumerate(given):
                if made and seen and self.of_node(made)[0] and math.prod(seen.shape) > least:
                    is_rows = node.op.endswith("bmm") or (node.op, index) in (("mm", 0), ("addmm", 1))
                    is_second = seen.shape[0] > 1 and 1 in seen.shape[1:-1]  # after the sequence
                    if is_second or (is_rows and seen.shape[0] > 1 and seen.strides[0] < max(seen.strides)):
                        return True
        return False

    def of_inputs(self, node: Node) -> Bounds:
        found = [self._bounds[source] for source in node.sources] or [NO]
        return max(low for low, _ in found), min(max(high for _, high in found), 1)

    def _recognise(self, shapes: Collection[Shape]) -> None:
        for node in self.flow.trained:
            is_given = node.op == "_to_copy" or node.site.phase == "other" or not self.inputs
            if node.whole and (node.shape in shapes or (is_given and 1 in node.shape[:2] and len(node.shape) > 1)):
                self.inputs.append(node)
                self._assume_each(node.variables, NO)

    def _bounds_of_nodes(self) -> Iterator[tuple[Node, Bounds]]:
        parts = {part.variable for part in self.flow.factors.slices.values()}
        parts -= {whole.variable for whole, _ in self.flow.factors.slices}
        for node, (_, own) in super()._bounds_of_nodes():
            low, high = (1, 1) if node in self.inputs else self.of_inputs(node)
            if node.is_fixed or self._is_of_a_weight(node):
                low = high = own = 0
            elif node.dimensions is None or self._is_a_chunk(node, parts):
                low = low if "attention" in node.op else 0
            elif len(node.shape) > 2 and 1 in node.shape[:2] and (node.op != "_to_copy" or node.sources):
                high = 1  # it may have been repeated for the batch
            is_pairwise = low and node.shape[:2] == (1, 1) and len(node.shape) < 4
            yield node, (low, 2 if is_pairwise else max(high, min(own, 1)))

    def _is_of_a_weight(self, node: Node) -> bool:
        """Its gradient, which sums over the batch."""
        is_alike = node.shape in self._weights or node.shape[::-1] in self._weights
        is_sum = node.op == "sum" and node.shape[-1:] in self._weights
        return node.site.phase == "backward" and (is_alike or is_sum) and not self._is_free(node)

    def _is_free(self, node: Node) -> bool:
        return bool(self.flow.factors.degrees.bounds(node.variables)[1])

    def _is_a_chunk(self, node: Node, parts: set[int]) -> bool:
        """Its rows are some of a larger number, with which the batch has been merged."""
        rows = variables_of(*(node.dimensions or ())[:1])
        return not parts.isdisjoint(rows) and bool(self.flow.factors.degrees.bounds(rows)[1])
