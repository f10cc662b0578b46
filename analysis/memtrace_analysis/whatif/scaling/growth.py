"""Given a size that the user sets, such as the batch size, decides the degree of each block, or leaves a range.

The ops' constraints come first. The assumptions here follow in order, and one that contradicts them is dropped.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from memtrace_analysis.whatif.history import Block
from memtrace_analysis.whatif.scaling.degrees import HIGHEST, Bounds, Sum
from memtrace_analysis.whatif.scaling.dimensions import Dimensions, Factor, Size, shape_of, size_of, variables_of
from memtrace_analysis.whatif.scaling.flow import Flow
from memtrace_analysis.whatif.scaling.node import Node
from memtrace_analysis.whatif.shapes import MOST_INPUTS, Shape

NO, _YES, _MAYBE = (0, 0), (1, 1), (0, 1)
_FEWEST_BATCHES = 32  # in a dataset; fewer may be a multiple of the batch size
_MOVES_WEIGHTS = ("fsdp", "ddp", "dtensor", "data_parallel.replicate", "optimizer", "module.to", "load_state_dict")


class Growth:
    """`size` is the recorded one. `others` are variables that are known to stand for something else."""

    def __init__(
        self, flow: Flow, size: int, shapes: Collection[Shape] = (), others: Sum = (), is_batch: bool = True
    ) -> None:
        self.flow, self._size, self._is_batch = flow, size, is_batch
        self._samples, self._splits = list(dict.fromkeys(flow.ops.samples)), list(flow.factors.splits.items())
        self._degrees = flow.factors.degrees.copy()
        self._untried = set(flow.factors.chosen)
        self.inputs: list[Node] = []  # in which the size was recognised
        self._assume_each(others, NO)
        self._recognise(shapes)
        self._settle_the_rest()
        self._bounds: dict[Node, Bounds] = {}
        self._by_site: dict[int, list[Bounds]] = defaultdict(list)
        for node, bounds in self._bounds_of_nodes():
            self._bounds[node] = bounds
            if node.tensor and node.dimensions is not None:
                self._by_site[node.site.site_id].append(bounds)

    @property
    def reaches_the_model(self) -> bool:
        return any(self._bounds[node][0] for node in self.flow.computed)

    @property
    def variables(self) -> Sum:
        """Those that are known to grow, in the inputs."""
        return tuple(each for node in self.inputs for each in node.variables if self.of_variables((each,))[0])

    @property
    def sizes(self) -> set[tuple[Size, int]]:
        """Of the dimensions that grow, each with the elements of its tensor."""
        tensors = {own for node in self.flow.nodes for own in node.all_dimensions}
        growing = ((each, own) for own in tensors for each in own if self.of_variables(variables_of(each))[1])
        return {(size_of(each), math.prod(shape_of(own))) for each, own in growing}

    def of_variables(self, variables: Sum) -> Bounds:
        return self._degrees.bounds(variables)

    def of_node(self, node: Node) -> Bounds:
        return self._bounds[node]

    def of_inputs(self, node: Node) -> Bounds:
        found = [self._degrees.bounds(variables_of(*view.dimensions)) for _, view in node.inputs] or [NO]
        return max(low for low, _ in found), max(high for _, high in found)

    def of_block(self, block: Block) -> Bounds:
        site, node = block.site, self.flow.node_of(block)
        if block.is_state or site.phase is None:
            return NO
        if node is not None:
            return self._bounds[node]
        if growing := [bounds for bounds in self._by_site[site.site_id] if bounds != NO]:  # in another size
            return _spanning(growing)
        if site.origin in _MOVES_WEIGHTS or site.phase == "optimizer" or block.category == "communication":
            return NO
        if site.phase == "other" and (readers := self.flow.unrecorded.get(block.requested)):
            return _spanning(map(self._bounds.__getitem__, readers))
        return NO if site.phase == "other" and block.born < self.flow.start else _MAYBE

    def _recognise(self, shapes: Collection[Shape]) -> None:
        loaded = {node for node in self.flow.trained if node.whole and node.shape in shapes}
        # What lasts through all steps is the batch only if nothing else is, as in a benchmark.
        for excluded in (self.flow.factors.derived | self.flow.lasting, self.flow.factors.derived):
            for node in sorted(self.flow.trained, key=lambda node: node not in loaded):
                for dimensions in node.all_dimensions:
                    self._recognise_in(node, dimensions, node in loaded, excluded)
            if any(self.of_variables(node.variables)[0] for node in self.flow.computed):
                return

    def _recognise_in(self, node: Node, dimensions: Dimensions, is_loaded: bool, excluded: set[int]) -> None:
        """A tensor that the job trains on, and that has a dimension of the size, has it for that reason."""
        factors = [factor for dimension in dimensions for factor in dimension]
        undecided = [factor for factor in factors if self._degrees.is_open(factor.variable)]
        found = [factor for factor in undecided if factor.size == self._size]
        if is_loaded and not found:  # the loader made several rows of each sample
            multiples = [factor for factor in undecided if self._is_multiple(factor.size)]
            found = [factor for factor in multiples if factor.size == min(multiples).size]
        found = [factor for factor in found if factor.variable not in excluded]
        if not found or self._degrees.bounds(variables_of(*dimensions))[0]:
            return
        is_input = node.whole is not None and dimensions is node.dimensions
        if len(found) == 1:
            is_count = found[0].variable in self.flow.ops.counts and node.site.phase == "forward"
            chosen = {} if is_count else {found[0].variable: _YES}
        else:  # the ops may yet show which
            is_given = is_input and (not self.inputs or node.op == "_to_copy")
            chosen = {node.whole: _YES} if node.whole and is_given else {}
        if chosen and self._degrees.assume(chosen):
            self.inputs.append(node)
            if is_input or not self.flow.factors.chosen.isdisjoint(chosen) or len(self.inputs) == 1:
                self._assume_each((factor.variable for factor in undecided if factor not in found), NO)
            self._follow()

    def _follow(self) -> None:
        """Settles what the latest input makes clear: which dimension holds the samples, and which part of a split."""
        degrees = self._degrees
        for dimensions in self._samples if self._is_batch else ():
            if degrees.bounds(variables_of(dimensions[0]))[1]:
                self._assume_each(variables_of(*dimensions[1:]), NO)
        self._samples = []
        self._splits = [(key, parts) for key, parts in self._splits if any(degrees.is_open(p.variable) for p in parts)]
        for (whole, _), parts in self._splits:
            if degrees.bounds((whole.variable,)) == _YES:
                options = [part for part in parts if degrees.is_open(part.variable) and self._is_multiple(part.size)]
                if len(options := [part for part in options if part.size == self._size] or options) == 1:
                    degrees.assume({options[0].variable: _YES})

    def _settle_the_rest(self) -> None:
        flow, degrees = self.flow, self._degrees
        self._assume_each(variables_of(*flow.tables), NO)
        for variable, (node, count) in flow.ops.counts.items():  # of samples, perhaps
            is_of_samples = count == self._size or MOST_INPUTS == count < self._size
            degrees.assume({variable: _MAYBE if is_of_samples and not degrees.bounds(node.variables)[0] else NO})
        for (whole, _), part in flow.factors.slices.items():
            degrees.assume({part.variable: NO if degrees.bounds((whole.variable,)) == NO else _MAYBE})
        pairs = {self._size * (self._size + more) // halves for more in (-1, 0, 1) for halves in (1, 2)} - {1}
        for node in flow.nodes:
            if node.whole is not None:
                self._assume_each((f.variable for f in node.factors if self._is_unrelated(node, f)), NO)
                is_of_pairs = node in flow.trained and not pairs.isdisjoint(node.shape)
                degrees.assume({node.whole: (0, HIGHEST if is_of_pairs else 1)})
        data = {node.variables for node in flow.descendants(self.inputs)}
        for own in dict.fromkeys(own for node in flow.nodes for own in node.all_dimensions):
            for factor in itertools.chain(*own) if degrees.bounds(variables_of(*own))[0] else ():
                self._fix_if_per_sample(factor, data)

    def _is_unrelated(self, node: Node, factor: Factor) -> bool:
        """For a size that the program chose, and that no op has tied to another."""
        if node.site.origin in _MOVES_WEIGHTS or node.site.phase == "optimizer":
            return True
        # A dataset, say, or an evaluation's own batch.
        is_apart = factor.variable not in self.flow.in_model or node not in self.flow.trained
        return is_apart and not self._may_follow(factor.size)

    def _fix_if_per_sample(self, factor: Factor, data: set[Sum]) -> None:
        """So many for each sample, as of negatives or time steps, unless some tensor has this in the batch's place."""
        variable, degrees = factor.variable, self._degrees
        if degrees.is_open(variable) and variable in self._untried and not self._may_follow(factor.size):
            self._untried.remove(variable)
            trial = degrees.copy()
            if trial.assume({variable: NO}) and all(trial.bounds(e)[1] or not degrees.bounds(e)[1] for e in data):
                degrees.assume({variable: NO})

    def _bounds_of_nodes(self) -> Iterator[tuple[Node, Bounds]]:
        """What is computed from one index of a dimension that grows may be computed for each of them."""
        repeated: set[Node | None] = set()
        sliced = {whole.variable for whole, _ in self.flow.factors.slices}
        for node in self.flow.nodes:
            low, high = (0, self.of_inputs(node)[1]) if node.dimensions is None else self.of_variables(node.variables)
            if "attention" in node.op and len(node.shape) < 2 and high and node.inputs:  # scratch space for each query
                low = high = self.of_variables(variables_of(*node.inputs[0][1].dimensions))[0] or high
            if node.site.phase != "backward" and node.op not in ("cat", "stack") and not node.is_fixed:
                left_out = [factor for _, view in node.inputs for factor in view.left_out]
                if self.of_variables(variables_of(tuple(left_out)))[1] or not repeated.isdisjoint(node.sources):
                    repeated.add(node)
            # A corpus that is cut into as many columns as the batch has samples stays as large as it is.
            is_corpus = not node.sources and any(
                factor.variable not in self.flow.in_model and factor.size >= _FEWEST_BATCHES**2
                for factor in node.factors
                if factor.variable in sliced
            )
            yield node, (0 if is_corpus else low, high + (node in repeated))

    def _may_follow(self, size: Size) -> bool:
        return self._is_multiple(size) and size < _FEWEST_BATCHES * self._size

    def _is_multiple(self, size: Size) -> bool:
        return size % self._size == 0

    def _assume_each(self, variables: Iterable[int], bounds: Bounds) -> None:
        for variable in variables:
            self._degrees.assume({variable: bounds})


def _spanning(ranges: Iterable[Bounds]) -> Bounds:
    lows, highs = zip(*ranges, strict=True)
    return min(lows), max(highs)
