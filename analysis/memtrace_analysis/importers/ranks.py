"""Decide which rank each file of a directory is."""

from __future__ import annotations

import re

from memtrace_analysis.errors import MemtraceError

UNSAID = "The files do not say which rank each is, so they are numbered from 0 in order of name."
_NAMED_RANK = re.compile(r"(?<![a-z])(?<!local_)rank[-_ =]?([0-9]{1,7})(?![0-9])", re.IGNORECASE)
_NUMBER = re.compile(r"([0-9]+)")


def assign_ranks(names: list[str], stated: list[int | None]) -> tuple[list[int], list[str]]:
    """Go by what the files state, then by `rank3` in their names, then by a number that counts them."""
    known = [_named_rank(name) if rank is None else rank for name, rank in zip(names, stated, strict=True)]
    ranks = [rank for rank in known if rank is not None]
    if len(ranks) == len(names):
        for index, rank in enumerate(ranks):
            if (first := ranks.index(rank)) != index:
                raise MemtraceError(
                    f"{names[first]} and {names[index]} are both rank {rank}. "
                    "Give one of them, or a directory with one file for each rank."
                )
        return ranks, []
    if len(names) == 1:
        return [0], []
    for numbers in zip(*(map(int, _NUMBER.findall(name)) for name in names), strict=False):
        if sorted(numbers) == list(range(len(names))):
            return list(numbers), []
    order = sorted(names, key=lambda name: _NUMBER.sub(lambda number: number[0].zfill(20), name))
    return [order.index(name) for name in names], [UNSAID]


def _named_rank(name: str) -> int | None:
    match = _NAMED_RANK.search(name)
    return int(match[1]) if match else None
