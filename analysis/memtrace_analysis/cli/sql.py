from typing import Annotated

import typer

import memtrace_analysis
from memtrace_analysis.cli import options
from memtrace_analysis.cli.options import Format
from memtrace_analysis.cli.output import console, show
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.result import Result


def sql(
    statement: Annotated[
        str | None, typer.Argument(metavar="SQL", help="One SELECT, in DuckDB's dialect.", show_default=False)
    ] = None,
    trace: options.TraceArgument = None,
    schema: Annotated[
        bool, typer.Option("--schema", help="Describe all the views, or the one whose name is given in place of SQL.")
    ] = False,
    output: options.FormatOption = Format.table,
    attempt: options.AttemptOption = None,
    scheduler: options.SchedulerOption = None,
    packages: options.PackagesOption = None,
) -> None:
    """Run one SELECT over the trace's views."""
    if schema:
        _describe(statement, output)
    elif statement is None:
        raise MemtraceError('Give one SELECT, as in: memtrace sql "SELECT * FROM peaks". --schema describes the views.')
    else:
        with memtrace_analysis.open(trace, attempt=attempt, scheduler=scheduler, packages=packages or ()) as opened:
            show(opened.sql(statement), output)


def _describe(name: str | None, output: Format) -> None:
    from memtrace_analysis.engine import reference
    from memtrace_analysis.engine.definitions import public_views

    # Anything else in that place is the path of a trace, and all traces have the same views.
    views = [name] if name in public_views() else public_views()
    columns = reference.describe()
    owners = columns["view"].to_pylist()
    if output is not Format.table:
        show(Result(columns.filter([owner in views for owner in owners]), []), output)
        return
    for view in views:
        console().print(view, style="bold")
        console().print(reference.summary(view), end="\n\n")
        show(Result(columns.filter([owner == view for owner in owners]).drop_columns("view"), []), output)
        console().print()
