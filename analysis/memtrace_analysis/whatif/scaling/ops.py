"""The dimensions of an op's result, from those of its inputs. Where an op leaves doubt, the degree stays a range."""

import itertools
import re
from collections import defaultdict

from memtrace_analysis.whatif.scaling.dimensions import (
    Dimension,
    Dimensions,
    Factor,
    Factors,
    shape_of,
    size_of,
    variables_of,
)
from memtrace_analysis.whatif.scaling.node import Node
from memtrace_analysis.whatif.shapes import Shape

_MOST_ALIKE = 8  # of one shape; layers repeat
_PRODUCTS = {"mm": 0, "bmm": 0, "_scaled_mm": 0, "_int_mm": 0, "addmm": 1, "baddbmm": 1, "_addmm_activation": 1}
_GIVEN_SIZES = re.compile(r"new_\w+|resize_\w*|one_hot|repeat_interleave|tri[ul]_indices")
_LOOKUPS = re.compile(r"index|_unsafe_index|index_select|gather|take\w*|_?embedding(_bag\w*)?")
_NOT_ELEMENTWISE = re.compile(
    r"\w*(conv|attention|nll_loss|index|scatter|embedding|dist|batch_norm|group_norm|mv|dot)\w*"
)


class Ops:
    def __init__(self, factors: Factors) -> None:
        self.factors = factors
        self.counts: dict[int, tuple[Node, int]] = {}  # by variable: a concatenation, and how many parts it had
        self.samples: list[Dimensions] = []  # of the inputs of the ops that take each sample by itself
        self._forward: dict[tuple[Shape, str | None], dict[Dimensions, None]] = defaultdict(dict)

    def apply(self, node: Node, has_result: bool) -> None:
        inputs = [view.dimensions for _, view in node.inputs]
        node.dimensions = self._result(node, inputs) if has_result else None
        if "conv" in node.op and len(inputs) > 1 and len(inputs[0]) == len(inputs[1]) > 2:
            self.samples.append(inputs[0])
            if size_of(inputs[0][1]) == size_of(inputs[1][1]):  # the channels
                self.factors.equate(inputs[0][1], inputs[1][1])
        elif "attention" in node.op:
            self.samples += (each for each in inputs if len(each) == 4)
        if node.site.phase != "backward":
            matrices = [each[::-1] for each in node.all_dimensions if len(each) == 2]  # backward transposes them
            for own, module in itertools.product([*node.all_dimensions, *matrices], {node.site.module, None}):
                if own and len(alike := self._forward[shape_of(own), module]) < _MOST_ALIKE:
                    alike[own] = None

    def _result(self, node: Node, inputs: list[Dimensions]) -> Dimensions:
        op, shape = node.op, node.shape
        if node.is_fixed:
            return tuple(map(self.factors.fixed, shape))
        if not inputs or _GIVEN_SIZES.fullmatch(op):
            return (len(shape) > 1 and self.as_in_forward(node, shape)) or self.chosen(node)
        if op in _PRODUCTS and (product := self._product(inputs[_PRODUCTS[op] :], shape)):
            return product
        if op in ("cat", "stack") and all(len(each) == len(shape) for each in inputs):
            return self._concatenated(node, inputs)
        if op == "repeat" and len(inputs[0]) <= len(shape):
            padded = ((),) * (len(shape) - len(inputs[0])) + inputs[0]
            return tuple(
                own + self.factors.free(max(n // size_of(own), 1)) for own, n in zip(padded, shape, strict=True)
            )
        if _LOOKUPS.fullmatch(op):  # the indices decide how many rows there are
            return self._matched(node, [*inputs[1:], inputs[0]], is_lookup=True)
        if not _NOT_ELEMENTWISE.fullmatch(op) and (broadcast := self._broadcast(inputs, shape)) is not None:
            return broadcast
        return next((each for each in inputs if shape_of(each) == shape), None) or self._matched(node, inputs)

    def chosen(self, node: Node) -> Dimensions:
        dimensions = tuple(map(self.factors.free, node.shape))
        node.whole = self.factors.degrees.whole_of(variables_of(*dimensions))
        return dimensions

    def as_in_forward(self, node: Node, shape: Shape) -> Dimensions | None:
        """A gradient has the dimensions of some tensor of its shape, most likely one of its own module's."""
        alike = self._forward.get((shape, node.site.module)) or self._forward.get((shape, None))
        if node.site.phase != "backward" or not alike:
            return None
        return tuple(map(self.factors.one_of, shape, zip(*alike, strict=True)))

    def _product(self, inputs: list[Dimensions], shape: Shape) -> Dimensions | None:
        if len(inputs) < 2 or not len(inputs[0]) == len(inputs[1]) == len(shape) > 1:
            return None
        (*outer, rows, inner), (*other_outer, other_inner, columns) = inputs[:2]
        if shape_of((*outer, rows, columns)) != shape or size_of(inner) != size_of(other_inner):
            return None
        self._shared([inner, other_inner])
        return *(self._shared(list(pair)) for pair in zip(outer, other_outer, strict=True)), rows, columns

    def _broadcast(self, inputs: list[Dimensions], shape: Shape) -> Dimensions | None:
        columns = list(itertools.zip_longest(*map(reversed, inputs), fillvalue=()))[::-1]
        sizes = [{size_of(each) for each in column} - {1} or {1} for column in columns]
        return tuple(map(self._shared, map(list, columns))) if sizes == [{size} for size in shape] else None

    def _shared(self, dimensions: list[Dimension]) -> Dimension:
        """The one that these must all be, apart from those that are broadcast."""
        first, *others = [each for each in dimensions if each] or [()]
        for each in others:
            self.factors.equate(first, each)
        return max(dimensions, key=len)

    def _concatenated(self, node: Node, inputs: list[Dimensions]) -> Dimensions:
        found = []
        for size, column in zip(node.shape, zip(*inputs, strict=True), strict=True):
            if all(size_of(each) == size for each in column):
                found.append(self._shared(list(column)))
                continue
            count, part = self.factors.degrees.new(), size_of(column[0])
            if all(size_of(each) == part for each in column) and size % part == 0:
                self.counts[count] = node, size // part
                found.append((*self.factors.one_of(part, column), Factor(size // part, count)))
            else:
                self.counts[count] = node, len(column)
                parts = self.factors.degrees.between(map(variables_of, column))
                found.append((Factor(size, self.factors.degrees.whole_of((parts, count))),))
        return tuple(found)

    def _matched(self, node: Node, inputs: list[Dimensions], is_lookup: bool = False) -> Dimensions:
        """Each dimension is an input's of that size, or a product of some. Or else it replaces those that are gone."""
        found: list[Dimension | None] = [None] * len(node.shape)
        unused = [list(dimensions) for dimensions in inputs]
        gone = [sum((each for each in own if size_of(each) not in node.shape), ()) for own in unused]
        if len(inputs[0]) == len(found) and not is_lookup:
            found = [each if size_of(each) == size else None for each, size in zip(inputs[0], node.shape, strict=True)]
            gone[0] = sum((each for each, kept in zip(inputs[0], found, strict=True) if kept is None), ())
            unused = unused[1:]
        for own, size in itertools.product(unused, set(node.shape)):
            places = [index for index, each in enumerate(found) if each is None and node.shape[index] == size]
            options = [each for each in own if size_of(each) == size and (is_lookup or each not in found)]
            if len(options) > len(places) > 0:
                options = [self.factors.one_of(size, options) for _ in places]
            for index, option in zip(places, options, strict=False):
                found[index] = option
        if None in found and (gradient := self.as_in_forward(node, node.shape)):
            return gradient
        leading = itertools.accumulate(inputs[0], lambda outer, inner: inner + outer)
        is_flat = len(found) < len(inputs[0]) and inputs[0][0] not in found
        merged = {size_of(each): each for each in leading if is_flat}
        again = {size_of(each): [each] for own in inputs[1:] for each in own}  # as for the distances within one set
        return tuple(
            merged.get(size) or self.factors.one_of(size, [(), *gone, *again.get(size, ())]) if each is None else each
            for each, size in zip(found, node.shape, strict=True)
        )
