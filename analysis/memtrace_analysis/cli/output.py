"""Print an answer in the format that was asked for."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from memtrace_analysis.cli.options import Format
from memtrace_analysis.result import Result
from memtrace_analysis.text import formats, units

if TYPE_CHECKING:
    import pyarrow as pa
    from rich.console import Console

MOST_TABLE_ROWS = 1000
_GAP = 2  # between columns
_NARROWEST_TEXT = 14  # a wrapped column is hard to read below this
_UNLIMITED = 1_000_000


def show(result: Result, output: Format, *, heading: str | None = None, extra: Mapping[str, Any] | None = None) -> None:
    """`heading` goes above a table, and `extra` holds further keys for JSON."""
    if output is Format.json:
        print_json({**(extra or {}), "rows": result.rows, "notes": result.notes})
    elif output is Format.csv:
        sys.stdout.write(formats.to_csv(result.rows))
        print_notes(result.notes, stderr=True)
    elif output is Format.markdown:
        above = f"{formats.markdown_text(heading)}\n\n" if heading else ""
        below = "".join(f"\nNote: {formats.markdown_text(note)}\n" for note in result.notes)
        sys.stdout.write(above + formats.to_markdown(result.rows) + below)
    else:
        if heading:
            console().print(units.plain(heading), style="bold", end="\n\n")
        print_rows(result.rows)
        print_notes(result.notes)


def console(stderr: bool = False) -> Console:
    """A console that takes no text for markup. Pass what comes from a trace through units.plain as well."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(document: Any) -> None:
    print(formats.to_json(document))


def print_notes(notes: Iterable[str], stderr: bool = False) -> None:
    lines = [f"Note: {units.plain(note)}" for note in notes]
    if lines:
        terminal = console(stderr)
        terminal.print("\n".join(lines if stderr else ["", *lines]), style="yellow", soft_wrap=True)


def print_rows(rows: pa.Table) -> None:
    """A table that fits the terminal: long text wraps, and too many columns continue in further tables."""
    from rich.cells import cell_len

    terminal = console()
    if not terminal.is_terminal and "COLUMNS" not in os.environ:
        terminal.width = _UNLIMITED  # one line a row, for grep
    if not len(rows):
        terminal.print("No rows.")
        return
    names = [units.plain(name) for name in rows.column_names]
    cells = formats.cells(rows.slice(0, MOST_TABLE_ROWS))
    numeric = [formats.is_number(field.type) for field in rows.schema]
    wanted = [max(cell_len(cell) for cell in column) for column in zip(names, *cells, strict=True)]
    least = [
        width if number else min(width, max(_NARROWEST_TEXT, cell_len(name)))
        for name, width, number in zip(names, wanted, numeric, strict=True)
    ]
    if _span(least) <= terminal.width:
        _print_table(terminal, names, cells, numeric, _fit(wanted, least, terminal.width))
    elif len(cells) == 1:
        pairs = list(zip(names, cells[0], strict=True))
        left = max(map(cell_len, names))
        _print_table(terminal, None, pairs, [False, False], [left, max(terminal.width - left - _GAP, _NARROWEST_TEXT)])
    else:
        _print_in_parts(terminal, names, cells, numeric, wanted)
    if len(rows) > len(cells):
        terminal.print(f"\nThese are the first {len(cells):,} of {len(rows):,} rows. --format csv gives them all.")


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _fit(wanted: list[int], least: list[int], available: int) -> list[int]:
    """Take from the widest columns until the table fits."""
    widths = [min(width, available) for width in wanted]
    for _ in range(_span(widths) - available):
        widths[max((i for i, width in enumerate(widths) if width > least[i]), key=widths.__getitem__)] -= 1
    return widths


def _print_in_parts(
    terminal: Console, names: list[str], cells: list[tuple[str, ...]], numeric: list[bool], wanted: list[int]
) -> None:
    counter = len(str(len(cells)))
    room = max(terminal.width - counter - _GAP, _NARROWEST_TEXT)
    widths = [min(width, room) for width in wanted]
    parts: list[list[int]] = [[]]
    for index in range(len(names)):
        if parts[-1] and _span([widths[i] for i in [*parts[-1], index]]) > room:
            parts.append([])
        parts[-1].append(index)
    for part in parts:
        if part is not parts[0]:
            terminal.print()
        _print_table(
            terminal,
            ["#", *(names[i] for i in part)],
            [(str(number), *(row[i] for i in part)) for number, row in enumerate(cells, 1)],
            [True, *(numeric[i] for i in part)],
            [counter, *(widths[i] for i in part)],
        )


def _print_table(
    terminal: Console, names: list[str] | None, cells: Sequence[Sequence[str]], numeric: list[bool], widths: list[int]
) -> None:
    from rich.box import Box
    from rich.table import Table

    unicode = terminal.encoding.startswith("utf")
    lines = ["    ", "    ", " ── " if unicode else " -- ", *["    "] * 5]
    rule = Box("\n".join(lines), ascii=not unicode)
    table = Table(box=rule, show_header=names is not None, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for index, width in enumerate(widths):
        justify: Any = "right" if numeric[index] else "left"
        table.add_column(names[index] if names else "", justify=justify, max_width=width, overflow="fold")
    for row in cells:
        table.add_row(*row)
    terminal.print(table)
