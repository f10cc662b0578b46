"""Compact tables, in which processes that behave alike share a row."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_ranks, format_size

Row = Mapping[str, Any]
Cells = dict[str, Callable[[Row], str] | str]  # for each heading, a column's name or a function
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

MAX_ROWS = 24
MAX_SECTIONS = 6
FEW = 4  # so few processes each get their own row, alike or not
_TOLERANCE = 0.05
_NOISE = 1 << 16  # bytes
_FIGURE = re.compile(r"[-+<]?[\d.,]*( ?([KMGT]i)?B|%)?")


def grouped(items: Iterable[T], key: Callable[[T], K]) -> defaultdict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def device_of(row: Row) -> tuple[int, str]:
    return row["process_id"], row["device"]


def by_device(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first row of each process and device, with all of them as `rows`."""
    return [own[0] | {"rows": own} for own in grouped(rows, device_of).values()]


def alike(items: Sequence[T], key: Callable[[T], Hashable], sizes: Callable[[T], Sequence[Any]]) -> list[list[T]]:
    """Items with equal keys and with sizes within 5% of their group's first, which is its largest."""
    by_key: dict[Hashable, list[list[T]]] = defaultdict(list)
    for item in sorted(items, key=lambda item: [-(size or 0) for size in sizes(item)]):
        groups = by_key[key(item)]
        home = next((group for group in groups[-8:] if all(map(_is_near, sizes(group[0]), sizes(item)))), None)
        if home is None:
            groups.append([item])
        else:
            home.append(item)
    position = {id(item): index for index, item in enumerate(items)}
    merged = [group for groups in by_key.values() for group in groups]
    return sorted(merged, key=lambda group: min(position[id(item)] for item in group))


def _is_near(first: int | None, second: int | None) -> bool:
    if first is None or second is None:
        return first is second
    return abs(first - second) <= max(_TOLERANCE * max(abs(first), abs(second)), _NOISE)


def merged(rows: Sequence[Row], keys: Sequence[str], sizes: Sequence[str], always: bool = False) -> list[Row]:
    """One row for each set of processes that are alike: its largest, with them all as `members`."""
    if not always and len({row["process_id"] for row in rows}) <= FEW:
        return list(rows)
    turn: dict[int, int] = {}  # a process's own rows are never merged with one another
    largest_first = sorted(rows, key=lambda row: -(row[sizes[0]] or 0))
    for own in grouped(largest_first, lambda row: (row["process_id"], *map(row.get, keys))).values():
        turn |= {id(row): index for index, row in enumerate(own)}
    groups = alike(rows, lambda row: (turn[id(row)], *map(row.get, keys)), lambda row: [row[size] for size in sizes])
    return [{**group[0], "members": group} for group in groups]


def members(row: Row) -> Sequence[Row]:
    """The rows that `merged` made into this one."""
    return list(row.get("members", [row]))


def columns(*entries: str | Cells) -> Cells:
    """A column that is given by name gets its usual heading and format, such as `largest free` for a size."""
    usual: Cells = {"rank": who, "device": devices, "line": line}
    cells: Cells = {}
    for entry in entries:
        if isinstance(entry, str):
            heading = "size" if entry == "bytes" else entry.removesuffix("_bytes").replace("_", " ")
            entry = {heading: usual.get(entry, entry)}
        cells |= entry
    return cells


def table(title: str, rows: Sequence[Row], cells: Cells, most: int = MAX_ROWS) -> Section:
    """Columns with nothing in them are left out."""
    shown = rows[:most]
    texts = {heading: values for heading, how in cells.items() if any(values := [_cell(row, how) for row in shown])}
    figures = {heading for heading, values in texts.items() if all(map(_FIGURE.fullmatch, values))}
    section = Section(title, list(texts), list(map(list, zip(*texts.values(), strict=True))), right=figures)
    if len(rows) > most:
        section.lines.append(
            f"The table leaves out {count(len(rows) - most, 'more row')}; --format json or csv has them."
        )
    if title and any(len(members(row)) > 1 for row in shown):
        section.title += "; figures are per rank where ranks share a row"
    return section


def _cell(row: Row, how: Callable[[Row], str] | str) -> str:
    if not isinstance(how, str):
        return how(row)
    value = row.get(how)
    if value is None:
        return ""
    if how.endswith("bytes"):
        return format_size(value)
    return f"{value:,}" if type(value) is int and how in ("blocks", "calls", "allocations") else str(value)


def who(row: Row) -> str:
    """The rank or ranks of a row, for a column."""
    group = members(row)
    ranks = [member["rank"] for member in group if member["rank"] is not None]
    if not ranks:
        if len(pids := {member.get("process_pid") for member in group} - {None}) == 1:
            return f"pid {pids.pop()}"
        return count(len(pids), "process") if pids else "helper"
    listed = format_ranks(ranks) + (f" and {count(len(rest), 'other')}" if (rest := others(group)) else "")
    return listed if len(listed) <= 24 else f"{listed[:16].rpartition(',')[0]}, … ({len(set(ranks))} ranks)"


def others(rows: Sequence[Row]) -> list[str]:
    """The names of the processes that have no rank, as `Run.named` gives them."""
    return list(dict.fromkeys(row["process_name"] for row in rows if row["rank"] is None and "process_name" in row))


def name_others(rows: Sequence[Row]) -> str:
    names = others(rows)
    return " and ".join(names if len(names) <= 2 else [names[0], f"{len(names) - 1:,} more processes"])


def devices(row: Row) -> str:
    names = {member["device"] for member in members(row)} - {None}
    if len(names) > 1 and all(name.startswith("cuda:") for name in names):
        return "cuda:" + format_ranks(int(name[5:]) for name in names)
    return "/".join(sorted(names))


def where(row: Row) -> str:
    """`file:line`, without the directories. The rows have the whole path."""
    if row.get("file") is None:
        return ""
    name = re.split(r"[/\\]", row["file"])[-1]
    return f"{name}:{row['line']}" if row.get("line") else name


def line(row: Row) -> str:
    """As `where`, with a count of the row's other `lines`."""
    text = where(row)
    return f"{text} +{row['lines'] - 1:,}" if text and (row.get("lines") or 0) > 1 else text


def signed(size: int | None) -> str:
    return "" if size is None else f"{'+' if size > 0 else ''}{format_size(size)}"


def share(part: int, whole: int | None) -> str:
    if not whole:
        return ""
    percent = 100 * part / whole
    return "<1%" if 0 < percent < 1 else f"{min(percent, 99) if part < whole else percent:.0f}%"


def amounts(parts: Mapping[str, int | None]) -> str:
    """Such as `cache 2 MiB, context 302 MiB`, without what is zero or unknown."""
    return ", ".join(f"{name} {format_size(size)}" for name, size in parts.items() if size)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
