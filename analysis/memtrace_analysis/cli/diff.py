"""memtrace diff"""

from typing import Annotated, Any

import typer

from memtrace_analysis.cli.filter_flags import with_flags
from memtrace_analysis.cli.options import AttemptOption, Format, FormatOption, SchedulerOption


@with_flags({"ranks", "devices", "limit"})
def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="The earlier trace.", show_default=False)],
    b: Annotated[str, typer.Argument(metavar="B", help="The later trace.", show_default=False)],
    group_by: Annotated[
        str | None, typer.Option(metavar="KEY", help="Group only by site, line, op, module or category.")
    ] = None,
    output: FormatOption = Format.table,
    attempt: AttemptOption = None,
    scheduler: SchedulerOption = None,
    **filters: Any,
) -> None:
    """Show what changed between two runs: each peak, and what is live there by call site, module and category."""
    from memtrace_analysis import comparison
    from memtrace_analysis.cli.output import show
    from memtrace_analysis.trace import Trace

    with Trace(a, attempt=attempt, scheduler=scheduler) as old, Trace(b, attempt=attempt, scheduler=scheduler) as new:
        show(comparison.diff(old._database, new._database, group_by, **filters), output)
