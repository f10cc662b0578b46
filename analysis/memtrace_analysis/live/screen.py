"""Draws a frame in a terminal, and keeps the selection between frames."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text

from memtrace_analysis.live import cells
from memtrace_analysis.live.frame import Frame
from memtrace_analysis.text import layout, units
from memtrace_analysis.text.layout import Row
from memtrace_analysis.text.words import CATEGORIES

# Each part of a bar has a letter, so that it can be read without colour. The colours are the page's.
_COLOURS = "#5b90d3 #48a596 #9381cf #77b0d4 #cfa645 #cc7f52 #c579a5 #84a85a #b08a68 #5f929c #a3b1c2"
_PARTS = {
    name: ("?" if name == "unknown" else name[0].upper(), f"black on {colour}")
    for name, colour in zip(CATEGORIES, _COLOURS.split(), strict=True)
} | {"cached": (".", "dim")}
_STATE_STYLES = {"waiting": "cyan", "stalled": "bold yellow"}
_STEADY_WIDTHS = {"peak": 8, "free": 8, "trend": 14}  # so that the bars do not change with the figures
_BAR_AT = 3  # among the columns
_NARROWEST_BAR, _USUAL_BAR, _WIDEST_BAR = 6, 20, 50
_FEWEST_HOLDERS = 3
_KEYS = "up, down: select   a: all ranks   q: quit"


class Screen:
    def __init__(self) -> None:
        self.shows_all = False
        self._selected: tuple[object, ...] = ()  # until a key is pressed, the most notable row is

    def move(self, frame: Frame, distance: int) -> None:
        if rows := self._rows(frame):
            self._selected = _identity(rows[min(max(self._position(rows) + distance, 0), len(rows) - 1)])

    def draw(self, frame: Frame, width: int, height: int | None = None) -> Text:
        """Without `height` it is for printing once, with every row and no keys."""
        lines = [Text(units.plain(cells.heading(frame)), "bold"), Text()]
        if rows := self._rows(frame):
            position = self._position(rows)
            head, *blocks = _table(rows, width, position if height else None)
            legend = _legend(rows, width)
            below = [*legend, Text(), Text(units.plain(cells.host(rows[position]))), Text(), *_holders(rows[position])]
            if height:
                fixed = len(lines) + len(head) + len(legend) + 5 + _FEWEST_HOLDERS
                blocks = _around(blocks, position, height - fixed)
            lines += [*head, *(line for block in blocks for line in block), *below]
        if height:
            lines = [*lines[: height - 1], *[Text()] * (height - 1 - len(lines)), Text(_KEYS, "dim")]
        for line in lines:
            line.rstrip()
            line.truncate(width, overflow="ellipsis")  # or a line number that was cut would look whole
        return Text("\n", no_wrap=True).join(lines)

    def _rows(self, frame: Frame) -> Sequence[Row]:
        return frame.rows if self.shows_all else cells.folded(frame)

    def _position(self, rows: Sequence[Row]) -> int:
        held = (at for at, row in enumerate(rows) if self._selected in map(_identity, layout.members(row)))
        return next(held, rows.index(cells.most_notable(rows)))


def _identity(row: Row) -> tuple[object, ...]:
    return row["rank"] if row["rank"] is not None else ("pid", row["pid"]), row["device"]


def _table(rows: Sequence[Row], width: int, selected: int | None) -> list[list[Text]]:
    """The heading's lines, and then each row's."""
    section = layout.table("", rows, cells.COLUMNS, len(rows))
    texts = [[units.plain(cell) for cell in row] for row in [section.columns, *section.rows]]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    widths = [max(size, _STEADY_WIDTHS.get(heading, 0)) for heading, size in zip(texts[0], widths, strict=True)]
    spare = width - 1 - sum(widths)
    gap = " " * (2 if spare - 2 * len(widths) >= _USUAL_BAR else 1)
    bar_width = min(max(spare - len(gap) * len(widths), _NARROWEST_BAR), _WIDEST_BAR)
    scale = max(max(row["reserved_bytes"] or 0, row["peak_allocated_bytes"] or 0) for row in rows)

    def line(mark: str, row_cells: list[str], bar: Text, style: str, trend_style: str = "") -> Text:
        *figures, trend = (cell.rjust(size) for cell, size in zip(row_cells, widths, strict=True))
        before, after = gap.join(figures[:_BAR_AT]), gap.join(figures[_BAR_AT:])
        return Text.assemble(
            (mark + before + gap, style), bar, (gap + after + gap, style), (trend, trend_style or style)
        )

    blocks = [[line(" ", texts[0], Text("memory".ljust(bar_width), "bold"), "bold")]]
    for position, (row, row_cells) in enumerate(zip(rows, texts[1:], strict=True)):
        state = units.plain(cells.state(row))
        style = _STATE_STYLES.get(row["state"], "bold red") if state else ""
        mark, trend_style = ">" if position == selected else " ", "bold magenta" if cells.grows(row) else ""
        block = [line(mark, row_cells, _bar(row, scale, bar_width), style, trend_style)]
        blocks.append([*block, Text(f"{'!':>{widths[0] + 1}} {state}", style)] if state else block)
    return blocks


def _sizes(row: Row) -> dict[str, int]:
    return {**row["categories"], "cached": max((row["reserved_bytes"] or 0) - (row["allocated_bytes"] or 0), 0)}


def _bar(row: Row, scale: int, width: int) -> Text:
    bar, total = Text(), 0
    for name, size in _sizes(row).items():
        total += size
        letter, style = _PARTS[name]
        bar.append(letter * (min(round(width * total / max(scale, 1)), width) - len(bar)), style)
    return bar.append(" " * (width - len(bar)))


def _legend(rows: Sequence[Row], width: int) -> list[Text]:
    present, lines = {name for row in rows for name, size in _sizes(row).items() if size > 0}, [Text()]
    for entry in (Text.assemble(" ", _PARTS[name], f" {name} ") for name in _PARTS if name in present):
        if len(lines[-1]) + len(entry) > width:
            lines.append(Text())
        lines[-1].append(entry)
    return lines


def _holders(row: Row) -> list[Text]:
    section = layout.table("", row["holders"], cells.HOLDER_COLUMNS)
    texts = [[units.plain(cell) for cell in holder] for holder in section.rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = ("  ".join([size.rjust(widths[0] + 1), *map(str.ljust, rest, widths[1:])]) for size, *rest in texts)
    return [Text(units.plain(cells.holders_heading(row)), "bold"), *map(Text, lines)]


def _around(blocks: list[list[Text]], position: int, most_lines: int) -> list[list[Text]]:
    """As many rows about the selected one as fit."""
    if sum(map(len, blocks)) <= most_lines:
        return blocks
    first, end, used = position, position + 1, len(blocks[position]) + 1
    while first > 0 and used + len(blocks[first - 1]) <= most_lines:
        first -= 1
        used += len(blocks[first])
    while end < len(blocks) and used + len(blocks[end]) <= most_lines:
        used += len(blocks[end])
        end += 1
    hidden = [*blocks[:first], *blocks[end:]]
    marked = sum(len(block) > 1 for block in hidden)
    rest = f" {units.count(len(hidden), 'more row')}" + (f", {marked:,} marked with !" if marked else "")
    return [*blocks[first:end], [Text(rest, "bold yellow" if marked else "dim")]]
