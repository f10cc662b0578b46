"""memtrace diff"""

from typing import Annotated

import typer

from memtrace_analysis.cli.options import AttemptOption, Format, FormatOption, SchedulerOption


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="The earlier trace.", show_default=False)],
    b: Annotated[str, typer.Argument(metavar="B", help="The later trace.", show_default=False)],
    group_by: Annotated[
        str | None, typer.Option(metavar="KEY", help="Group only by site, line, op, module or category.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="The most rows for each rank and device.")] = None,
    rank: Annotated[list[str] | None, typer.Option(metavar="RANKS", help="Only these, such as 3 or 0,4-7.")] = None,
    device: Annotated[
        list[str] | None, typer.Option("--device", metavar="DEVICE", help="Only this, such as cuda:0.")
    ] = None,
    output: FormatOption = Format.table,
    attempt: AttemptOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Show what changed between two runs: each peak, and what is live there by call site, module and category."""
    from memtrace_analysis import comparison
    from memtrace_analysis.cli.output import show
    from memtrace_analysis.trace import Trace

    with Trace(a, attempt=attempt, scheduler=scheduler) as old, Trace(b, attempt=attempt, scheduler=scheduler) as new:
        show(comparison.diff(old._database, new._database, group_by, limit=limit, ranks=rank, devices=device), output)
