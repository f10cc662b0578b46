"""How much detail a page holds. A report takes the first level that fits its size limit."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Detail:
    places: int = 24  # how many GPUs, hosts and devices get categories, marks and long lists of allocations
    points: int = 600
    holders: int = 600
    other_places: int = 2048  # how many more get a coarse timeline and a short list
    other_points: int = 60
    other_holders: int = 8
    stack_depth: int = 128
    segments: int = 400
    rows: int = 2048  # findings, notes, breakdowns and rows of the grid


FULL = Detail()
LEVELS = (
    FULL,
    Detail(places=12, points=400, holders=250, other_points=24, other_holders=3, stack_depth=64),
    Detail(
        places=6, points=300, holders=100, other_places=64, other_holders=3, stack_depth=32, segments=150, rows=1024
    ),
    Detail(places=1, points=150, holders=30, other_places=0, stack_depth=16, segments=40, rows=32),
)
