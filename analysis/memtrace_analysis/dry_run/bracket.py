"""Chooses the values that a search tries, from how full the GPU was with the earlier ones."""

from __future__ import annotations

import math

_LONGEST_JUMP = 16  # times the nearest value: a far larger batch takes host memory and time
_NEAR = 1.5
_MOST_ESTIMATES = 5  # after that many, the peak is far from a straight line
_FIRST_STEP = 0.02


class Bracket:
    """`fitting` is the largest value known to fit, and `too_large` the smallest known not to."""

    def __init__(self, low: int, high: int) -> None:
        self.fitting, self.too_large = low - 1, high + 1
        self._fullness: dict[int, float] = {}
        self._tried = self._steps = 0

    @property
    def is_closed(self) -> bool:
        return self.too_large - self.fitting == 1

    def add(self, value: int, fits: bool, fullness: float | None) -> None:
        """`fullness` is what the allocator reserves when nothing limits it, as a share of what it can have."""
        self.fitting, self.too_large = (value, self.too_large) if fits else (self.fitting, value)
        self._tried += 1
        if fullness and value:
            self._fullness[value] = fullness

    def is_far(self, value: int) -> bool:
        """Whether the peak of `value` is worth measuring, even if it does not fit."""
        return len(self._fullness) < 2 or not any(value / _NEAR < known < value * _NEAR for known in self._fullness)

    def next_value(self) -> int:
        low, high, middle = self.fitting + 1, self.too_large - 1, (self.fitting + self.too_large) // 2
        if not self._fullness:
            return max(low, min(math.isqrt(low * high), _LONGEST_JUMP * low)) if not self._tried else middle
        estimate = self._estimate()
        if low <= estimate <= high and self._tried <= _MOST_ESTIMATES:
            return estimate
        if low <= estimate <= high:
            return min(middle, _LONGEST_JUMP * low)
        if estimate > high and self._tried == len(self._fullness) and self.fitting >= max(self._fullness):
            return high  # all have fitted so far, and the end of the range may too
        # The allocator gets somewhat further by releasing its cache. Move away from the estimate in growing steps.
        step = max(1, round(_FIRST_STEP * min(estimate, high))) << self._steps
        self._steps += 1
        return min(self.fitting + step, middle) if estimate < low else max(self.too_large - step, middle)

    def _estimate(self) -> int:
        """Where a line through the two points that are nearest to the limit reaches it."""
        (near, share), *others = sorted(self._fullness.items(), key=lambda point: abs(math.log(point[1])))
        slope = (share - others[0][1]) / (near - others[0][0]) if others else share / near
        return int(min(near + (1 - share) / slope if slope > 0 else math.inf, _LONGEST_JUMP * max(self._fullness)))
