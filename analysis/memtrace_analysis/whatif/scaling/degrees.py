"""Bounds on unknown degrees, narrowed by constraints. A size of degree 2 grows with the square of the batch."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Sum = tuple[int, ...]  # of variables
Bounds = tuple[int, int]
FIXED = 0  # the variable of every size that is known not to grow
HIGHEST = 2  # of one variable
_Narrowing = tuple[int, int, int]  # a variable, and bounds on it


class _Equal(NamedTuple):
    left: Sum
    right: Sum


class _Between(NamedTuple):
    """The variable is no lower than the least of the options, and no higher than the greatest."""

    variable: Sum
    options: tuple[Sum, ...]


class Degrees:
    def __init__(self) -> None:
        self._low, self._high = [0], [0]
        self._constraints: list[list[_Equal | _Between]] = [[]]  # by variable
        self._wholes: dict[int, tuple[int, Sum]] = {}  # by part: the whole, and all its parts
        self._added: set[_Equal | _Between] = set()

    def copy(self) -> Degrees:
        """It shares the constraints, so add no more."""
        other = copy.copy(self)
        other._low, other._high = self._low.copy(), self._high.copy()
        return other

    def new(self) -> int:
        self._low.append(0)
        self._high.append(HIGHEST)
        self._constraints.append([])
        return len(self._low) - 1

    def parts_of(self, whole: int, count: int) -> Sum:
        if not self._high[whole]:
            return (FIXED,) * count
        parts = tuple(self.new() for _ in range(count))
        self._relate(whole, parts)
        return parts

    def whole_of(self, parts: Sum) -> int:
        whole = self.new()
        self._relate(whole, parts)
        return whole

    def between(self, options: Iterable[Sum]) -> int:
        distinct = tuple(dict.fromkeys(options))
        if not any(self.bounds(option)[1] for option in distinct):
            return FIXED
        variable = self.new()
        self._add(_Between((variable,), distinct), [(variable,), *distinct])
        return variable

    def equate(self, left: Sum, right: Sum) -> None:
        first, second = Counter(filter(None, left)), Counter(filter(None, right))
        if first != second:
            sides = _Equal(tuple((first - second).elements()), tuple((second - first).elements()))
            self._add(sides, sides)

    def bounds(self, variables: Sum) -> Bounds:
        """A whole can be known where its parts are not."""
        low, high = self._plain(variables)
        pending = [variable for variable in variables if self._high[variable]] if low < high else []
        while pending:
            whole, parts = self._wholes.get(pending.pop(), (FIXED, ()))
            unknown, present = Counter(part for part in parts if self._high[part]), Counter(variables if parts else ())
            if unknown and unknown <= present:
                variables = (*(present - unknown).elements(), whole)
                pending.append(whole)
                least, most = self._plain(variables)
                low, high = max(low, least), min(high, most)
        return low, high

    def is_open(self, variable: int) -> bool:
        return self._low[variable] < self._high[variable]

    def assume(self, bounds: dict[int, Bounds]) -> bool:
        """False, and nothing changes, if that contradicts what is known."""
        return self._narrow([(variable, *each) for variable, each in bounds.items()])

    def _relate(self, whole: int, parts: Sum) -> None:
        self._wholes |= dict.fromkeys(filter(None, parts), (whole, parts))
        self.equate((whole,), parts)

    def _add(self, constraint: _Equal | _Between, sums: Sequence[Sum]) -> None:
        if constraint not in self._added:
            self._added.add(constraint)
            for variable in {variable for each in sums for variable in each} - {FIXED}:
                self._constraints[variable].append(constraint)
            self._narrow(list(self._consequences(constraint)))

    def _narrow(self, pending: list[_Narrowing]) -> bool:
        before: dict[int, Bounds] = {}
        while pending:
            variable, low, high = pending.pop()
            old = self._low[variable], self._high[variable]
            low, high = max(low, old[0]), min(high, old[1])
            if low > high:
                for changed, each in before.items():
                    self._low[changed], self._high[changed] = each
                return False
            if (low, high) != old:
                before.setdefault(variable, old)
                self._low[variable], self._high[variable] = low, high
                for constraint in self._constraints[variable]:
                    pending += self._consequences(constraint)
        return True

    def _consequences(self, constraint: _Equal | _Between) -> Iterator[_Narrowing]:
        if isinstance(constraint, _Between):
            lows, highs = zip(*map(self.bounds, constraint.options), strict=True)
            yield constraint.variable[0], min(lows), max(highs)
            return
        for side, other in (constraint, constraint[::-1]):
            (least, most), (low, high) = self._plain(other), self._plain(side)
            for variable in side:
                yield variable, least - (high - self._high[variable]), most - (low - self._low[variable])

    def _plain(self, variables: Sum) -> Bounds:
        return sum(map(self._low.__getitem__, variables)), sum(map(self._high.__getitem__, variables))
