"""A tensor among those whose dimensions are followed."""

from __future__ import annotations

from dataclasses import dataclass, field

from memtrace_analysis.whatif.history import Site
from memtrace_analysis.whatif.scaling.degrees import Sum
from memtrace_analysis.whatif.scaling.dimensions import Dimensions, Factor, View, variables_of
from memtrace_analysis.whatif.shapes import Shape, TensorInfo


@dataclass(eq=False)
class Node:
    """A recorded tensor, or an input whose making was not recorded."""

    site: Site
    tensor: TensorInfo | None = None
    shape: Shape = ()
    dimensions: Dimensions | None = None  # None for a workspace
    inputs: list[tuple[Node | None, View]] = field(default_factory=list)  # a weight has no node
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
    def sources(self) -> list[Node]:
        return [source for source, _ in self.inputs if source]
