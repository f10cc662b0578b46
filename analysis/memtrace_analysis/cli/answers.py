"""Print an answer or a comparison in any format."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from memtrace_analysis.cli.options import Format
from memtrace_analysis.cli.output import _print_table, console, print_json, print_notes
from memtrace_analysis.text.formats import markdown_text, to_csv
from memtrace_analysis.text.units import plain

if TYPE_CHECKING:
    from memtrace_analysis.questions.explained import Explained
    from memtrace_analysis.text.sections import Section

_UNBOUNDED = 1_000_000
_ASCII_CHART = str.maketrans("▁▂▃▄▅▆▇█░┤│└─", "___#####.+|+-")
_SHORTEST = 12  # a column is never cut below this
_KEEP_THE_END = ("module", "line", "function")


def show(answer: Explained, output: Format, explain: bool = False) -> None:
    if output is Format.json:
        print_json(answer.to_json())
    elif output is Format.csv:
        print(*map(plain, [answer.reading, *answer.notes]), *[answer.sql] * explain, sep="\n", file=sys.stderr)
        sys.stdout.write(to_csv(answer.rows))
    elif output is Format.markdown:
        print(_markdown(answer, explain))
    else:
        _terminal(answer, explain)


def _terminal(answer: Explained, explain: bool) -> None:
    terminal = console()
    is_bounded = terminal.is_terminal or "COLUMNS" in os.environ
    if not is_bounded:
        terminal.width = _UNBOUNDED  # nothing is cut or wrapped in a pipe
    terminal.print(plain(answer.reading), style="dim")
    for section in answer.sections:
        terminal.print()
        if section.title:
            terminal.print(plain(section.title), style="bold")
        if section.rows:
            headings, *rows = _fitted(section, terminal.width)
            widths = _widths([headings, *rows])
            _print_table(terminal, headings, rows, [name in section.right for name in section.columns], widths)
        for line in section.chart:
            terminal.print(
                line if terminal.encoding.startswith("utf") else line.translate(_ASCII_CHART), soft_wrap=True
            )
        for line in section.lines:
            terminal.print(plain(line))
    print_notes(answer.caveats)
    if explain:
        print("", *map(plain, answer.sql.splitlines()), sep="\n")


def _fitted(section: Section, width: int) -> list[list[str]]:
    """Shorten the widest columns of text until the table fits. A path loses its start, and other text its end."""
    rows = [[plain(cell) for cell in row] for row in [section.columns, *section.rows]]
    if sum(_widths(rows)) + 2 * len(rows[0]) - 2 > width:
        rows = [[cell.removeprefix("aten::") for cell in row] for row in rows]
    widths = _widths(rows)
    texts = [index for index, heading in enumerate(section.columns) if heading not in section.right]
    while texts and sum(widths) + 2 * (len(widths) - 1) > width:
        widest = max(texts, key=widths.__getitem__)
        if widths[widest] <= _SHORTEST:
            break
        widths[widest] -= 1
    return [
        [
            _cut(cell, room, heading in _KEEP_THE_END)
            for cell, room, heading in zip(row, widths, section.columns, strict=True)
        ]
        for row in rows
    ]


def _widths(rows: list[list[str]]) -> list[int]:
    from rich.cells import cell_len

    return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]


def _cut(cell: str, room: int, keep_the_end: bool) -> str:
    if len(cell) <= room:
        return cell
    return "…" + cell[1 - room :] if keep_the_end else cell[: room - 1] + "…"


def _markdown(answer: Explained, explain: bool) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    blocks = [markdown_text(answer.reading)]
    for section in answer.sections:
        if section.title:
            blocks.append(f"**{markdown_text(section.title)}**")
        if section.rows:
            rule = ["---:" if heading in section.right else "---" for heading in section.columns]
            head, *body = (line([markdown_text(cell) for cell in row]) for row in [section.columns, *section.rows])
            blocks.append("\n".join([head, line(rule), *body]))
        if section.chart:
            blocks.append("\n".join(["```", *section.chart, "```"]))
        blocks += map(markdown_text, section.lines)
    blocks += (f"Note: {markdown_text(note)}" for note in answer.caveats)
    if explain:
        blocks.append("\n".join(f"    {plain(text)}" for text in answer.sql.splitlines()))
    return "\n\n".join(blocks)
