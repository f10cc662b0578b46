"""Phrases that findings share. Each stays short however many ranks a job has."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from memtrace_analysis.text import units
from memtrace_analysis.text.layout import Row, capitalised, name_others, others, where

__all__ = ["actors", "capitalised", "either", "listed", "ranks_of", "size_range", "total", "where", "who", "whose"]

_MOST_RANGES = 4


def ranks_of(rows: Iterable[Row]) -> list[int]:
    return sorted({row["rank"] for row in rows if row["rank"] is not None})


def who(ranks: Iterable[int]) -> str:
    """Such as `rank 1`, `ranks 1-3` or `896 ranks (1-7, 9-15, 17-23, ...)`."""
    distinct = set(ranks)
    if not distinct:
        return "a process with no rank"
    ranges = units.format_ranks(distinct).split(", ")
    if len(ranges) <= _MOST_RANGES:
        return units.name_ranks(distinct)
    return f"{len(distinct):,} ranks ({', '.join(ranges[: _MOST_RANGES - 1])}, ...)"


def actors(rows: Iterable[Row]) -> list[int | str]:
    """The distinct ranks of `rows`, and the names of their processes that have none."""
    rows = list(rows)
    return [*ranks_of(rows), *others(rows)]


def whose(rows: Iterable[Row]) -> str:
    """As `who`, for rows whose processes may have no rank: `rank 0 and process 4242 (worker.py)`."""
    rows = list(rows)
    ranks, unranked = ranks_of(rows), name_others(rows)
    return " and ".join(filter(None, [who(ranks) if ranks or not unranked else None, unranked]))


def either(members: Sequence[Any], one: str, many: str) -> str:
    """The word that agrees with `members`: either(ranks, "holds", "hold")."""
    return many if len(members) > 1 else one


def listed(items: Iterable[str], most: int = 4) -> str:
    """Such as `a, b and c`, without repeats."""
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def total(rows: Iterable[Row], column: str) -> int | None:
    """The sum of what is known, or None if nothing is."""
    known = [row[column] for row in rows if row[column] is not None]
    return sum(known) if known else None


def size_range(sizes: Iterable[int | None]) -> str:
    """Such as `302 MiB` or `1 GiB to 1.5 GiB`."""
    known = [size for size in sizes if size is not None]
    ends = (units.format_size(min(known, default=None)), units.format_size(max(known, default=None)))
    return " to ".join(dict.fromkeys(ends))
