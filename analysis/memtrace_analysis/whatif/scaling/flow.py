"""Follows each dimension from op to op. Where an op leaves doubt about one, its degree stays a range."""

import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from memtrace_analysis.whatif.history import Block, History, Site
from memtrace_analysis.whatif.scaling.degrees import Sum
from memtrace_analysis.whatif.scaling.dimensions import (
    Dimension,
    Dimensions,
    Factor,
    Factors,
    View,
    shape_of,
    size_of,
    variables_of,
)
from memtrace_analysis.whatif.shapes import Layout, Shape, TensorInfo
from torch_memtrace.schema import CATEGORIES

_BUFFER = -CATEGORIES.index("buffer")
_MOST_ALIKE = 8  # of one shape; layers repeat
_PRODUCTS = {"mm": 0, "bmm": 0, "_scaled_mm": 0, "_int_mm": 0, "addmm": 1, "baddbmm": 1, "_addmm_activation": 1}
_GIVEN_SIZES = re.compile(r"new_\w+|resize_\w*|one_hot|repeat_interleave|tri[ul]_indices")
_LOOKUPS = re.compile(r"index|_unsafe_index|index_select|gather|take\w*|_?embedding(_bag\w*)?")
_NOT_ELEMENTWISE = re.compile(
    r"\w*(conv|attention|nll_loss|index|scatter|embedding|dist|batch_norm|group_norm|mv|dot)\w*"
)


@dataclass(eq=False)
class Node:
    """A recorded tensor, or an input whose making was not recorded."""

    site: Site
    tensor: TensorInfo | None = None
    shape: Shape = ()
    dimensions: Dimensions | None = None  # None for a workspace
    inputs: list[tuple["Node | None", View]] = field(default_factory=list)  # a weight has no node
    whole: int | None = None  # for a tensor whose sizes the program chose: the variable of its own degree
    is_fixed: bool = False

    @property
    def op(self) -> str:
        return self.tensor.op.removeprefix("aten::") if self.tensor else ""

    @property
    def variables(self) -> Sum:
        return variables_of(*self.dimensions or ())

    @property
    def factors(self) -> list[Factor]:
        return [factor for dimension in self.dimensions or () for factor in dimension]

    @property
    def all_dimensions(self) -> list[Dimensions]:
        """Of its inputs, and then its own."""
        return [*(view.dimensions for _, view in self.inputs), self.dimensions or ()]

    @property
    def sources(self) -> list["Node"]:
        return [source for source, _ in self.inputs if source]


class Flow:
    """`nodes` come after their sources."""

    def __init__(self, history: History, device: int) -> None:
        self.factors = Factors()
        self.nodes: list[Node] = []
        self.by_id: dict[int, Node] = {}
        self.samples: list[Dimensions] = []  # of the inputs of the ops that take each sample by itself
        self.unrecorded: dict[int, list[Node]] = defaultdict(list)  # by their bytes
        self.tables: list[Dimension] = []
        self.counts: dict[int, tuple[Node, int]] = {}  # by variable: a concatenation, and how many parts it had
        self._forward: dict[tuple[Shape, str | None], dict[Dimensions, None]] = defaultdict(dict)
        self._views: dict[tuple[int, Layout], View] = {}
        self._host = {tensor.tensor_id for tensor in history.tensors.values() if tensor.device != device}
        state = {block.tensor.tensor_id for block in history.blocks if block.tensor and block.is_state}
        for tensor in history.tensors.values():
            if tensor.device == device and tensor.layouts:
                node = Node(history.sites.get(tensor.site_id) or Site(), tensor, is_fixed=tensor.tensor_id in state)
                self._follow(node, tensor)
                self.nodes.append(node)
                self.by_id[tensor.tensor_id] = node
        forward = [node for node in self.nodes if node.site.phase == "forward"]
        self.start = next((block.born for block in history.blocks if block.site.phase == "forward"), 0)
        self.trained = self._ancestors([node for node in self.nodes if node.site.builds_graph] or forward)
        self.in_model = {
            variable
            for node in self.nodes
            if node.site.phase in ("forward", "backward") or node.site.builds_graph
            for variable in node.variables
        }

    def node_of(self, block: Block) -> Node | None:
        return self.by_id.get(block.tensor.tensor_id) if block.tensor else None

    def descendants(self, nodes: Iterable[Node]) -> set[Node]:
        found = set(nodes)
        for node in self.nodes:
            if not node.is_fixed and not found.isdisjoint(node.sources):
                found.add(node)
        return found

    def _ancestors(self, nodes: Iterable[Node]) -> dict[Node, None]:
        """In order."""
        found = set(nodes)
        for node in reversed(self.nodes):
            if node in found and not node.is_fixed:
                found.update(node.sources)
        return dict.fromkeys(node for node in self.nodes if node in found)

    def _follow(self, node: Node, tensor: TensorInfo) -> None:
        result, *layouts = tensor.layouts
        given = [(source, layout) for source, layout in zip(tensor.sources, layouts, strict=True) if layout]
        if node.op == "_to_copy" and not any(source < 0 or source in self.by_id for source, _ in given):
            given = []  # from the host
        node.inputs = [self._input(node, *each) for each in given if each[0] not in self._host]
        inputs = [view.dimensions for _, view in node.inputs]
        if result is not None:
            node.shape = result.shape
            node.dimensions = self._result(node, inputs)
        if "conv" in node.op and len(inputs) > 1 and len(inputs[0]) == len(inputs[1]) > 2:
            self.samples.append(inputs[0])
            if size_of(inputs[0][1]) == size_of(inputs[1][1]):  # the channels
                self.factors.equate(inputs[0][1], inputs[1][1])
        elif "attention" in node.op:
            self.samples += (each for each in inputs if len(each) == 4)
        if node.site.phase != "backward":
            modules = {node.site.module, None}
            for dimensions in filter(None, [*inputs, node.dimensions]):
                for own, module in itertools.product(
                    [dimensions, dimensions[::-1]][: 1 + (len(dimensions) == 2)], modules
                ):
                    if len(alike := self._forward[shape_of(own), module]) < _MOST_ALIKE:
                        alike[own] = None

    def _input(self, reader: Node, source: int, seen: Layout) -> tuple[Node | None, View]:
        made = self.by_id.get(source)
        if source == _BUFFER or (source < 0 and reader.op == "add" and len(seen.shape) > 1):
            # Such as a cache or a table of positions, which may have been cut to the batch's size.
            self.tables += (dimensions := tuple(map(self.factors.free, seen.shape)))
            return None, View(dimensions)
        if source < 0:  # a weight, perhaps expanded
            makers = (self.factors.fixed if stride else self.factors.free for stride in seen.strides)
            return None, View(tuple(make(size) for make, size in zip(makers, seen.shape, strict=True)))
        if made is None or made.tensor is None or made.dimensions is None or made.tensor.layouts[0] is None:
            made = Node(reader.site, shape=seen.shape)
            made.dimensions = self._chosen(made)
            self.nodes.append(made)
            self.unrecorded[max(map(operator.mul, *seen), default=0)].append(made)
            return made, View(made.dimensions)
        if (source, seen) not in self._views:
            self._views[source, seen] = self.factors.view(made.dimensions, made.tensor.layouts[0], seen)
        view = self._views[source, seen]
        if 0 in seen.strides and (gradient := self._as_in_forward(reader, seen.shape)):
            for own, other, stride in zip(view.dimensions, gradient, seen.strides, strict=True):
                self.factors.equate(own, own if stride else other)
        return made, view

    def _result(self, node: Node, inputs: list[Dimensions]) -> Dimensions:
        op, shape = node.op, node.shape
        if node.is_fixed:
            return tuple(map(self.factors.fixed, shape))
        if not inputs or _GIVEN_SIZES.fullmatch(op):
            return (len(shape) > 1 and self._as_in_forward(node, shape)) or self._chosen(node)
        if op in _PRODUCTS and (product := self._product(inputs[_PRODUCTS[op] :], shape)):
            return product
        if op in ("cat", "stack") and all(len(each) == len(shape) for each in inputs):
            return self._concatenated(node, inputs)
        if op == "repeat" and len(inputs[0]) <= len(shape):
            padded = ((),) * (len(shape) - len(inputs[0])) + inputs[0]
            return tuple(own + self.factors.free(n // size_of(own)) for own, n in zip(padded, shape, strict=True))
        if _LOOKUPS.fullmatch(op):  # the indices decide how many rows there are
            return self._matched(node, [*inputs[1:], inputs[0]], is_lookup=True)
        if not _NOT_ELEMENTWISE.fullmatch(op) and (broadcast := self._broadcast(inputs, shape)) is not None:
            return broadcast
        return next((each for each in inputs if shape_of(each) == shape), None) or self._matched(node, inputs)

    def _chosen(self, node: Node) -> Dimensions:
        dimensions = tuple(map(self.factors.free, node.shape))
        node.whole = self.factors.degrees.whole_of(variables_of(*dimensions))
        return dimensions

    def _as_in_forward(self, node: Node, shape: Shape) -> Dimensions | None:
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
            unused = [[each for each in own if each not in found] for own in unused[1:]]
        for own, size in itertools.product(unused, set(node.shape)):
            places = [index for index, each in enumerate(found) if each is None and node.shape[index] == size]
            options = [each for each in own if size_of(each) == size]
            if len(options) > len(places) > 0:
                options = [self.factors.one_of(size, options) for _ in places]
            for index, option in zip(places, options, strict=False):
                found[index] = option
        if None in found and (gradient := self._as_in_forward(node, node.shape)):
            return gradient
        leading = itertools.accumulate(inputs[0], lambda outer, inner: inner + outer)
        is_flat = len(found) < len(inputs[0]) and inputs[0][0] not in found
        merged = {size_of(each): each for each in leading if is_flat}
        return tuple(
            merged.get(size) or self.factors.one_of(size, [(), *gone]) if each is None else each
            for each, size in zip(found, node.shape, strict=True)
        )
