"""Print an answer in the format that was asked for."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rich.console import Console

from memtrace_analysis.cli.options import Format
from memtrace_analysis.result import Result
from memtrace_analysis.text import formats, sections, tables, units

if TYPE_CHECKING:
    import pyarrow as pa

    from memtrace_analysis.questions.explained import Explained

MOST_TABLE_ROWS = 1000
_UNLIMITED = 1_000_000
_ASCII_CHART = str.maketrans("▁▂▃▄▅▆▇█░┤│└─", "___#####.+|+-")


def show(result: Result, output: Format, *, extra: Mapping[str, Any] | None = None) -> None:
    """`extra` holds further keys for JSON."""
    if output is Format.json:
        print_json({**(extra or {}), "rows": result.rows, "notes": result.notes})
    elif output is Format.csv:
        sys.stdout.write(formats.to_csv(result.rows))
        print_notes(result.notes, stderr=True)
    elif output is Format.markdown:
        print(tables.as_markdown(sections.of_rows(result.rows)), *_markdown_notes(result.notes), sep="\n\n")
    else:
        print_rows(result.rows)
        print_notes(result.notes)


def console(stderr: bool = False) -> Console:
    """A console that never reads text as markup. Pass what comes from a trace through units.plain as well."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(document: Any) -> None:
    print(formats.to_json(document))


def print_notes(notes: Iterable[str], stderr: bool = False) -> None:
    lines = [f"Note: {units.plain(note)}" for note in notes]
    if lines:
        terminal = console(stderr)
        terminal.print("\n".join(lines if stderr else ["", *lines]), style="yellow", soft_wrap=True)


def print_rows(rows: pa.Table) -> None:
    terminal = _console_for_tables()
    if not len(rows):
        terminal.print("No rows.")
        return
    tables.print_table(terminal, sections.of_rows(rows[:MOST_TABLE_ROWS]), may_cut=False)
    if len(rows) > MOST_TABLE_ROWS:
        terminal.print(f"\nThese are the first {MOST_TABLE_ROWS:,} of {len(rows):,} rows. --format csv gives them all.")


def _console_for_tables() -> Console:
    terminal = console()
    if not terminal.is_terminal and "COLUMNS" not in os.environ:
        terminal.width = _UNLIMITED  # nothing is cut or wrapped in a pipe
    return terminal


def show_answer(answer: Explained, output: Format, explain: bool = False) -> None:
    sql = list(map(units.plain, answer.sql.splitlines())) if explain else []
    if output is Format.json:
        print_json(answer.to_json())
    elif output is Format.csv:
        print(*map(units.plain, [answer.reading, *answer.notes, *sql]), sep="\n", file=sys.stderr)
        sys.stdout.write(formats.to_csv(answer.rows))
    elif output is Format.markdown:
        print(_markdown(answer, sql))
    else:
        _terminal(answer, sql)


def _terminal(answer: Explained, sql: list[str]) -> None:
    terminal = _console_for_tables()
    terminal.print(units.plain(answer.reading), style="dim")
    for section in answer.sections:
        terminal.print()
        if section.title:
            terminal.print(units.plain(section.title), style="bold")
        if section.rows:
            tables.print_table(terminal, section, may_cut=True)
        for line in section.chart:
            line = units.plain(line)
            drawn = line if terminal.encoding.startswith("utf") else line.translate(_ASCII_CHART)
            terminal.print(drawn, soft_wrap=True)
        for line in section.lines:
            terminal.print(units.plain(line))
    print_notes(answer.caveats)
    if sql:
        print("", *sql, sep="\n")


def _markdown(answer: Explained, sql: list[str]) -> str:
    blocks = [formats.markdown_text(answer.reading)]
    for section in answer.sections:
        if section.title:
            blocks.append(f"**{formats.markdown_text(section.title)}**")
        if section.rows:
            blocks.append(tables.as_markdown(section))
        if section.chart:
            drawn = (units.plain(line).replace("```", "'''") for line in section.chart)
            blocks.append("\n".join(["```", *drawn, "```"]))
        blocks += map(formats.markdown_text, section.lines)
    blocks += _markdown_notes(answer.caveats)
    if sql:
        blocks.append("\n".join(f"    {line}" for line in sql))
    return "\n\n".join(blocks)


def _markdown_notes(notes: list[str]) -> list[str]:
    return [f"Note: {formats.markdown_text(note)}" for note in notes]
