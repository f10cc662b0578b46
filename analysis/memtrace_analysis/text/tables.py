"""A section's table in a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import plain

_GAP = 2  # between columns
_NARROWEST_WRAPPED, _NARROWEST_CUT = 14, 12  # a column of text is hard to read below these
_KEEP_THE_END = ("module", "line", "library line", "function")
_KEEP_WHOLE = ("tensor", "run")
_Rows = Sequence[Sequence[str]]


def print_table(terminal: Console, section: Section) -> None:
    """To fit, long text is cut. Or, if nothing may be lost, it wraps, and columns continue in further tables."""
    rows = [[plain(cell) for cell in row] for row in [section.columns, *section.rows]]
    right, width = [heading in section.right for heading in section.columns], terminal.width
    if section.may_cut and _span(_widths(rows)) > width:
        rows = [[cell.removeprefix("aten::") for cell in row] for row in rows]
    wanted = _widths(rows)
    least = []
    for heading, size, is_figure in zip(rows[0], wanted, right, strict=True):
        narrowest = _NARROWEST_CUT if section.may_cut else max(_NARROWEST_WRAPPED, cell_len(heading))
        least.append(size if is_figure or heading in _KEEP_WHOLE else min(size, narrowest))
    widths = [min(size, width) for size in wanted]
    while _span(widths) > width and (loose := [i for i, size in enumerate(widths) if size > least[i]]):
        widths[max(loose, key=widths.__getitem__)] -= 1
    if section.may_cut:
        rows = [list(map(_cut, row, widths, section.columns)) for row in rows]
        _print(terminal, rows, right, _widths(rows))
    elif _span(least) <= width:
        _print(terminal, rows, right, widths)
    elif len(rows) == 2:
        left = max(map(cell_len, rows[0]))
        sizes = [left, max(width - left - _GAP, _NARROWEST_WRAPPED)]
        _print(terminal, [("", ""), *zip(*rows, strict=True)], [False, False], sizes)
    else:
        _print_in_parts(terminal, rows, right, wanted)


def _widths(rows: _Rows) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _cut(cell: str, limit: int, heading: str) -> str:
    """A path loses its start, and other text its end."""
    if len(cell) <= limit:
        return cell
    return "…" + cell[1 - limit :] if heading in _KEEP_THE_END else cell[: limit - 1] + "…"


def _print_in_parts(terminal: Console, rows: _Rows, right: list[bool], wanted: list[int]) -> None:
    counter = len(str(len(rows) - 1))
    limit = max(terminal.width - counter - _GAP, _NARROWEST_WRAPPED)
    widths = [min(width, limit) for width in wanted]
    starts = [0]
    for index in range(1, len(widths)):
        if _span(widths[starts[-1] : index + 1]) > limit:
            starts.append(index)
    for part in map(slice, starts, [*starts[1:], None]):
        if part.start:
            terminal.print()
        numbered = [[str(number or "#"), *row[part]] for number, row in enumerate(rows)]
        _print(terminal, numbered, [True, *right[part]], [counter, *widths[part]])


def _print(terminal: Console, rows: _Rows, right: list[bool], widths: list[int]) -> None:
    """The first row has the headings, which can be empty."""
    unicode = terminal.encoding.startswith("utf")
    rule = Box("\n".join(["    ", "    ", " ── " if unicode else " -- ", *["    "] * 5]), ascii=not unicode)
    table = Table(box=rule, show_header=any(rows[0]), show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for heading, is_figure, width in zip(rows[0], right, widths, strict=True):
        table.add_column(heading, justify="right" if is_figure else "left", max_width=width, overflow="fold")
    for row in rows[1:]:
        table.add_row(*row)
    terminal.print(table)
