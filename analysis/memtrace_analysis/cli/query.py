"""memtrace query"""

import os
from typing import Annotated, Any

import pyarrow as pa
import typer

from memtrace_analysis.cli import options
from memtrace_analysis.cli.filter_flags import with_flags
from memtrace_analysis.cli.options import Format
from memtrace_analysis.cli.output import show
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions import CATALOG, parse
from memtrace_analysis.questions.filters import FILTERS
from memtrace_analysis.result import Result
from memtrace_analysis.trace import Trace


@with_flags(FILTERS)
def query(
    question: Annotated[
        str | None, typer.Argument(help="English in quotes, or a question's name.", show_default=False)
    ] = None,
    trace: options.TraceArgument = None,
    list_questions: Annotated[bool, typer.Option("--list", help="List the questions, with examples.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Also print the SQL.")] = False,
    output: options.FormatOption = Format.table,
    attempt: options.AttemptOption = None,
    scheduler: options.SchedulerOption = None,
    packages: options.PackagesOption = None,
    **filters: Any,
) -> None:
    """Answer a question about a trace, such as "top allocations on cuda:0"."""
    if list_questions:
        _list(output)
        return
    if question is None or not question.strip() or ("/" in question and os.path.exists(question)):
        raise MemtraceError(
            'Ask a question first, in quotes: memtrace query "top allocations on cuda:0" [TRACE]. '
            "`memtrace query --list` shows them all."
        )
    parse(question, **filters)  # so that a question that is not understood fails before the trace is read
    with Trace(trace, attempt=attempt, scheduler=scheduler, packages=packages or ()) as opened:
        answer = opened.query(question, **filters)
    show(answer, output, sql=answer.sql if explain else "")


def _list(output: Format) -> None:
    if output is not Format.table:
        rows = [{"name": e.name, "summary": e.summary, "examples": "; ".join(e.examples)} for e in CATALOG.values()]
        show(Result(pa.Table.from_pylist(rows), []), output)
        return
    for entry in CATALOG.values():
        print(f"{entry.name}: {entry.summary}", *(f'    "{example}"' for example in entry.examples), sep="\n")
