"""Print a result in the format that was asked for."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from rich.console import Console

from memtrace_analysis.cli.options import Format
from memtrace_analysis.result import Result
from memtrace_analysis.text import formats, tables, units
from memtrace_analysis.text.document import Document

MAX_TABLE_ROWS = 1000
_UNLIMITED = 1_000_000
_ASCII_CHART = str.maketrans("▁▂▃▄▅▆▇█░┤│└─", "___#####.+|+-")


def show(result: Result, output: Format, /, sql: str = "", **json_keys: Any) -> None:
    """`sql` is printed too, except in JSON, which always has it."""
    sql_lines = list(map(units.plain, sql.splitlines()))
    if output is Format.json:
        print(formats.to_json(json_keys | result.to_json()))
    elif output is Format.csv:  # stdout has only the rows
        sys.stdout.write(formats.to_csv(result.rows))
        for line in filter(None, [result.document(0).reading, *(f"Note: {note}" for note in result.notes), *sql_lines]):
            print(units.plain(line), file=sys.stderr)
    elif output is Format.markdown:
        print(result.document(len(result.rows)).markdown())
    else:
        print_document(result.document(MAX_TABLE_ROWS))
    if sql and output in (Format.table, Format.markdown):
        print("", *(f"    {line}" for line in sql_lines), sep="\n")


def console() -> Console:
    """A console that never reads text as markup. Pass what comes from a trace through units.plain as well."""
    return Console(markup=False, emoji=False, highlight=False)


def print_notes(notes: Iterable[str]) -> None:
    if lines := [f"Note: {units.plain(note)}" for note in notes]:
        console().print("\n".join(["", *lines]), style="yellow", soft_wrap=True)


def print_document(document: Document) -> None:
    terminal = console()
    if not terminal.is_terminal and "COLUMNS" not in os.environ:
        terminal.width = _UNLIMITED  # nothing is cut or wrapped in a pipe
    if document.reading:
        terminal.print(units.plain(document.reading), style="dim")
    for index, section in enumerate(document.sections):
        if index or document.reading:
            terminal.print()
        if section.title:
            terminal.print(units.plain(section.title), style="bold")
        if section.rows:
            tables.print_table(terminal, section)
        for line in map(units.plain, section.chart):
            drawn = line if terminal.encoding.startswith("utf") else line.translate(_ASCII_CHART)
            terminal.print(drawn, soft_wrap=True)
        for line in section.lines:
            terminal.print(units.plain(line))
    print_notes(document.notes)
