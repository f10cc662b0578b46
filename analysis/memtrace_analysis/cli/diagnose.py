from __future__ import annotations

import os
import shlex
import sys
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

import memtrace_analysis
from memtrace_analysis.cli import options
from memtrace_analysis.cli.options import Format
from memtrace_analysis.cli.output import console, print_notes, show
from memtrace_analysis.text import units, words
from memtrace_analysis.text.formats import markdown_text

if TYPE_CHECKING:
    from memtrace_analysis.findings import Diagnosis, Finding

_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold cyan"}
_WIDEST = 120
_LABEL_WIDTH = 13


def diagnose(
    trace: options.TraceArgument = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the SQL that returns each finding's figures.")
    ] = False,
    output: options.FormatOption = Format.table,
    attempt: options.AttemptOption = None,
    scheduler: options.SchedulerOption = None,
    packages: options.PackagesOption = None,
) -> None:
    """Say what is wrong with the job's use of memory and how to fix it, worst first."""
    with memtrace_analysis.open(trace, attempt=attempt, scheduler=scheduler, packages=packages or ()) as opened:
        diagnosis = opened.diagnose()
    same_trace = [*([str(trace)] if trace else []), *([] if attempt is None else ["--attempt", str(attempt)])]
    same_trace += ["--packages", ",".join(packages)] if packages else []
    if output in (Format.json, Format.csv):
        show(diagnosis, output)
    elif output is Format.markdown:
        sys.stdout.write("\n\n".join(_markdown(diagnosis, same_trace, explain)) + "\n")
    else:
        for finding in diagnosis.findings:
            print_finding(finding, same_trace, explain)
        console().print(diagnosis.verdict, style="bold", soft_wrap=True)
        print_notes(diagnosis.notes)


def print_finding(finding: Finding, same_trace: list[str], explain: bool) -> None:
    from rich.text import Text

    terminal = console()
    width = min(terminal.width, _WIDEST) if terminal.is_terminal or "COLUMNS" in os.environ else _WIDEST
    heading = Text(_wrapped(finding.title, f"{finding.severity}  {units.plain(finding.kind)}  ", "  ", width), "bold")
    heading.stylize(_STYLES[finding.severity], 0, len(finding.severity))
    terminal.print(heading, soft_wrap=True)
    if finding.details:
        terminal.print(_wrapped(" ".join(finding.details), "  ", "  ", width), soft_wrap=True)
    rows = [*finding.labelled, *finding.remedy]
    margin = max(_LABEL_WIDTH, *(len(units.plain(label)) + 2 for label, _ in rows))
    for label, text in rows:
        line = _wrapped(text, f"  {units.plain(label):{margin}}", " " * (margin + 2), width)
        terminal.print(line, style="green" if label in ("Fix", "Or") else None, soft_wrap=True)
    terminal.print(f"  {'Evidence':{margin}}{_command(finding, same_trace)}", style="dim", soft_wrap=True)
    if explain:
        terminal.print("\n" + _indented_sql(finding), soft_wrap=True)
    terminal.print()


def _wrapped(text: str, first: str, rest: str, width: int) -> str:
    """Paths and calls are never broken, so that they can be copied."""
    return textwrap.fill(
        units.plain(text) or "-",
        width,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _command(finding: Finding, same_trace: list[str]) -> str:
    asked = f"query {words.quoted(finding.question)}" if finding.question else "diagnose --explain"
    return units.plain(f"memtrace {asked} {shlex.join(same_trace)}".rstrip())


def _indented_sql(finding: Finding) -> str:
    return "\n".join(f"    {units.plain(line)}" for line in finding.evidence_sql.split("\n"))


def _markdown(diagnosis: Diagnosis, same_trace: list[str], explain: bool) -> Iterator[str]:
    for finding in diagnosis.findings:
        yield finding.markdown(("Evidence", _command(finding, same_trace)))
        if explain:
            yield "Its figures come from:"
            yield _indented_sql(finding)
    yield markdown_text(diagnosis.verdict)
    yield from (f"Note: {markdown_text(note)}" for note in diagnosis.notes)
