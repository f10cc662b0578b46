"""What an answer shows, whether in a terminal, in Markdown or on the page."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from memtrace_analysis.text import units

if TYPE_CHECKING:
    import pyarrow as pa

_SIZE_COLUMN = re.compile(r'(?!count\().*bytes"?\)*')
_UNIX_TIMES = range(10**17, 2**63)  # from 1973 on; a smaller _ns value is a duration


@dataclass
class Section:
    """A compact table or chart with sentences under it. All of it is plain text that is not yet escaped."""

    title: str
    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    right: set[str] = field(default_factory=set)  # the columns that hold figures
    chart: list[str] = field(default_factory=list)
    may_cut: bool = True  # whether long text may be shortened to fit a terminal


def sentences(sections: list[Section]) -> list[str]:
    """Each section that has sentences as one paragraph, under its title."""
    paragraphs = ([section.title, *section.lines] for section in sections if section.lines)
    return [" ".join(text if text.endswith(".") else f"{text}." for text in texts if text) for texts in paragraphs]


def as_text(sections: list[Section], notes: list[str]) -> str:
    """Plain text, for where there is no terminal whose width the tables must fit."""
    blocks = []
    for section in sections:
        table = [list(map(units.plain, row)) for row in [section.columns, *section.rows]] if section.rows else []
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        aligns = [">" if column in section.right else "<" for column in section.columns]
        rows = ["  ".join(map("{:{}{}}".format, row, aligns, widths)).rstrip() for row in table]
        said = map(units.plain, [*section.chart, *section.lines])
        blocks.append("\n".join(filter(None, [units.plain(section.title), *rows, *said])))
    return "\n\n".join(filter(None, [*blocks, "\n".join(f"Note: {units.plain(note)}" for note in notes)]))


def of_rows(rows: pa.Table) -> Section:
    names = rows.column_names
    cells = [
        [_cell_text(name, value) for value in column.to_pylist()]
        for name, column in zip(names, rows.columns, strict=True)
    ]
    figures = {c.name for c in rows.schema if str(c.type).startswith(("int", "uint", "float", "double", "decimal"))}
    return Section("", names, [list(row) for row in zip(*cells, strict=True)], right=figures, may_cut=False)


def _cell_text(column: str, value: Any) -> str:
    """A value as text: columns named *bytes are sizes, and those named *_ns are times. NULL is a dash."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float | Decimal) and math.isfinite(value):
        if _SIZE_COLUMN.fullmatch(column):
            return units.format_size(float(value))
        if column.endswith("_ns") and int(value) in _UNIX_TIMES:
            return datetime.fromtimestamp(float(value) / 1e9).strftime("%m-%d %H:%M:%S.%f")[:-3]
        if column.endswith("_ns"):
            return units.format_duration(float(value))
        return f"{value:.6g}" if isinstance(value, float) and abs(value) < 1e5 else str(value)
    if isinstance(value, list) and value and column.endswith(("ranks", "members")) and set(map(type, value)) == {int}:
        return units.format_ranks(value)
    if isinstance(value, list):
        return ", ".join(_cell_text(column, item) for item in value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{units.plain(key)}: {_cell_text(key, item)}" for key, item in value.items()) + "}"
    return units.format_interval(value) if units.is_interval(value) else units.plain(value)
