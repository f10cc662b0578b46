"""Phrases that findings share. Each stays short however many ranks a job has."""

import re
import shlex
from collections.abc import Iterable, Sequence

from memtrace_analysis.text import units
from memtrace_analysis.text.layout import Row, capitalised, name_others, others, where

__all__ = ["capitalised", "listed", "ranks_of", "size_range", "total", "where", "who", "whose"]

CATEGORIES = (
    "parameter", "gradient", "optimizer_state", "buffer", "activation", "kv_cache", "communication", "workspace",
    "temporary", "loaded", "unknown",
)  # fmt: skip
_MAX_RANGES = 4


def ranks_of(rows: Iterable[Row]) -> list[int]:
    """A row is about one `rank`, or about a list of `ranks`."""
    ranks = ([row["rank"]] if "rank" in row else row["ranks"] for row in rows)
    return sorted({rank for each in ranks for rank in each if rank is not None})


def who(ranks: Iterable[int]) -> str:
    """Such as `rank 1`, `ranks 1-3` or `896 ranks (1-7, 9-15, 17-23, ...)`."""
    distinct = set(ranks)
    if not distinct:
        return "a process with no rank"
    ranges = units.format_ranks(distinct).split(", ")
    if len(ranges) <= _MAX_RANGES:
        return units.name_ranks(distinct)
    return f"{len(distinct):,} ranks ({', '.join(ranges[: _MAX_RANGES - 1])}, ...)"


def whose(rows: Sequence[Row]) -> str:
    """As `who`, for rows whose processes may have no rank: `rank 0 and process 4242 (worker.py)`."""
    ranks, unranked = ranks_of(rows), name_others(rows)
    if ranks and unranked:
        return f"{who(ranks)} and {unranked}"
    return unranked or who(ranks)


def subject(rows: Sequence[Row]) -> str:
    """As `whose`, to begin a sentence."""
    return capitalised(whose(rows))


def either(rows: Sequence[Row], one: str, many: str) -> str:
    """`one` if the rows are about one process, and otherwise `many`: either(rows, "holds", "hold")."""
    return many if len(ranks_of(rows)) + len(others(rows)) > 1 else one


def call_site(row: Row) -> str:
    """Such as `aten::mm at train.py:41`, or as much of that as is known."""
    return " at ".join(filter(None, [row.get("op"), where(row)])) or "an unknown line"


def allocations(row: Row) -> str:
    """Such as `8 MiB in 2 blocks from aten::mm at train.py:41`."""
    blocks = f" in {units.count(row['blocks'], 'block')}" if row["blocks"] else ""
    return f"{units.format_size(row['bytes'])}{blocks} from {call_site(row)}"


def rooted(module: str) -> str:
    """The layers of a top-level Sequential have only numbers, and `*` alone would not say what it stands for."""
    return f"model.{module}" if module.partition(".")[0].isdigit() else module


def module_pattern(path: str) -> str:
    """Such as `layers.*.mlp`."""
    return re.sub(r"(?<![^.])[0-9]+(?![^.])", "*", rooted(path))


def quoted(question: str) -> str:
    """For a shell, in the double quotes that people would type where those are safe."""
    return shlex.quote(question) if set(question) & set('"$`\\!') else f'"{question}"'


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
