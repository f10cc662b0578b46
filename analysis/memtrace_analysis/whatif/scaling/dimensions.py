"""A tensor's dimensions as products of factors, and what a view makes of them.

Views are not recorded, but strides are. A dimension of size n and stride s spans the strides from s to n * s, and a
view's dimension consists of the factors whose spans lie within its own.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from memtrace_analysis.whatif.scaling.degrees import FIXED, Degrees, Sum
from memtrace_analysis.whatif.shapes import Layout, Shape

Size = int | Fraction  # a slice can end within a factor
_NEARLY_ALL = Fraction(15, 16)


class Factor(NamedTuple):
    size: Size
    variable: int  # its degree


Dimension = tuple[Factor, ...]  # the innermost first
Dimensions = tuple[Dimension, ...]


class View(NamedTuple):
    dimensions: Dimensions
    left_out: tuple[Factor, ...] = ()  # it has one index of each of these


def size_of(dimension: Dimension) -> Size:
    return math.prod(factor.size for factor in dimension)


def shape_of(dimensions: Dimensions) -> Shape:
    return tuple(int(size_of(each)) for each in dimensions)


def variables_of(*dimensions: Dimension) -> Sum:
    return tuple(factor.variable for dimension in dimensions for factor in dimension if factor.variable)


class Factors:
    """Makes the factors of one trace. A dimension of size 1 has none."""

    def __init__(self) -> None:
        self.degrees = Degrees()
        self.splits: dict[tuple[Factor, tuple[Size, ...]], tuple[Factor, ...]] = {}
        self.slices: dict[tuple[Factor, Size], Factor] = {}
        self.chosen: set[int] = set()  # the variables of sizes that the program gave
        self.derived: set[int] = set()  # and of those that an op computed

    def free(self, size: Size) -> Dimension:
        """A size that the program chose, from the batch or not."""
        if size == 1:
            return ()
        self.chosen.add(variable := self.degrees.new())
        return (Factor(size, variable),)

    def fixed(self, size: Size) -> Dimension:
        return (Factor(size, FIXED),) if size != 1 else ()

    def one_of(self, size: Size, options: Iterable[Dimension]) -> Dimension:
        distinct = list(dict.fromkeys(options))
        if len(distinct) == 1 and size_of(distinct[0]) == size:
            return distinct[0]
        if size == 1:
            return ()
        self.derived.add(variable := self.degrees.between(map(variables_of, distinct)))
        return (Factor(size, variable),)

    def equate(self, first: Dimension, second: Dimension) -> None:
        self.degrees.equate(variables_of(first), variables_of(second))

    def view(self, dimensions: Dimensions, stored: Layout, seen: Layout) -> View:
        if seen == stored:
            return View(dimensions)
        factors = list(_spans(dimensions, stored))
        spans = [_span(size, stride, factors) for size, stride in zip(*seen, strict=True)]
        cuts = sorted({cut for start, end in spans if start < end for cut in (start, end)})
        found: dict[int, list[Factor]] = defaultdict(list)
        left_out = []
        for start, end, factor in sorted(factors, key=lambda each: each[:2]):
            edges = [start, *(cut for cut in cuts if start < cut < end), end]
            places = [[n for n, (first, last) in enumerate(spans) if first <= edge < last] for edge in edges[:-1]]
            sizes = [_ratio(last, first) for first, last in itertools.pairwise(edges)]
            parts = (
                self._split(factor, sizes) if all(places) else self._sliced(factor, itertools.compress(sizes, places))
            )
            for part, indices in zip(parts, filter(None, places), strict=True):
                for index in indices:
                    found[index].append(part)
            left_out += [] if parts else [factor]
        # What no factor explains was expanded.
        rests = (_ratio(size, size_of(tuple(found[index]))) for index, size in enumerate(seen.shape))
        whole = ((*found[index], *self.free(rest)) for index, rest in enumerate(rests))
        return View(tuple(whole), tuple(left_out))

    def _split(self, factor: Factor, sizes: list[Size]) -> tuple[Factor, ...]:
        """The same sizes give the same parts, so a tensor that is split in two places has the same degrees in both."""
        key = factor, tuple(sizes)
        if len(sizes) > 1 and key not in self.splits:
            self.splits[key] = tuple(map(Factor, sizes, self.degrees.parts_of(factor.variable, len(sizes))))
        return self.splits.get(key, (factor,))

    def _sliced(self, factor: Factor, sizes: Iterable[Size]) -> tuple[Factor, ...]:
        """A slice can be a batch of a dataset, or a fixed chunk of a batch."""
        parts = []
        for size in sizes:
            if (factor, size) not in self.slices:
                is_nearly_all = size >= _NEARLY_ALL * factor.size
                self.slices[factor, size] = Factor(size, factor.variable if is_nearly_all else self.degrees.new())
            parts.append(self.slices[factor, size])
        return tuple(parts)


def _spans(dimensions: Dimensions, stored: Layout) -> Iterator[tuple[Size, Size, Factor]]:
    for dimension, stride in zip(dimensions, stored.strides, strict=True):
        start: Size = stride
        for factor in dimension if stride else ():
            yield start, start * factor.size, factor
            start *= factor.size


def _span(size: int, stride: int, factors: Sequence[tuple[Size, Size, Factor]]) -> tuple[Size, Size]:
    """Every second element of three spans four, but takes nothing from the next factor."""
    end = next((end for start, end, _ in factors if start <= stride < end), None)
    return stride, end if end and end % stride and stride * (size - 1) < end < stride * size else stride * size


def _ratio(numerator: Size, denominator: Size) -> Size:
    return Fraction(numerator, denominator) if numerator % denominator else numerator // denominator
