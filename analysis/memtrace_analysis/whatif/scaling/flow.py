"""Which tensors of one device were computed from which, with the dimensions of each."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable

from memtrace_analysis.whatif.history import Block, History, Site
from memtrace_analysis.whatif.scaling.dimensions import Dimension, Factors, View
from memtrace_analysis.whatif.scaling.node import Node
from memtrace_analysis.whatif.scaling.ops import Ops
from memtrace_analysis.whatif.shapes import Layout, TensorInfo
from torch_memtrace.schema import CATEGORIES

_BUFFER = -CATEGORIES.index("buffer")


class Flow:
    """`nodes` come after their sources."""

    def __init__(self, history: History, device: int) -> None:
        self.factors = Factors()
        self.ops = Ops(self.factors)
        self.nodes: list[Node] = []
        self.by_id: dict[int, Node] = {}
        self.unrecorded: dict[int, list[Node]] = defaultdict(list)  # by their bytes
        self.tables: list[Dimension] = []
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
        self.computed = [
            node for node in self.nodes if node.sources and (node.site.phase == "forward" or node.site.builds_graph)
        ]
        self.trained = self._ancestors([node for node in self.nodes if node.site.builds_graph] or forward)
        self.in_model = {
            variable
            for node in self.nodes
            if node.site.phase in ("forward", "backward") or node.site.builds_graph
            for variable in node.variables
        }
        third_step = next((block.born for block in history.blocks if block.step > 1), math.inf)
        lasting = (self.node_of(b) for b in history.blocks if b.born < self.start and b.freed > third_step)
        self.lasting = {variable for node in lasting if node for variable in node.variables}  # made once, for all steps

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
        node.shape = result.shape if result else ()
        self.ops.apply(node, has_result=result is not None)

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
            made.dimensions = self.ops.chosen(made)
            self.nodes.append(made)
            self.unrecorded[max(map(operator.mul, *seen), default=0)].append(made)
            return made, View(made.dimensions)
        if (source, seen) not in self._views:
            self._views[source, seen] = self.factors.view(made.dimensions, made.tensor.layouts[0], seen)
        view = self._views[source, seen]
        if 0 in seen.strides and (gradient := self.ops.as_in_forward(reader, seen.shape)):
            for own, other, stride in zip(view.dimensions, gradient, seen.strides, strict=True):
                self.factors.equate(own, own if stride else other)
        return made, view
