"""memtrace whatif"""

from typing import Annotated, Any

import typer

import memtrace_analysis
from memtrace_analysis.cli import options
from memtrace_analysis.cli.filter_flags import with_flags
from memtrace_analysis.cli.output import show
from memtrace_analysis.questions.catalog import CHANGES


@with_flags(CHANGES)
def whatif(
    trace: options.TraceArgument = None,
    ranks: Annotated[list[str] | None, typer.Option("--rank", metavar="RANKS", help="Such as 3 or 0,4-7.")] = None,
    devices: Annotated[list[str] | None, typer.Option("--device", metavar="DEVICE", help="Such as cuda:0.")] = None,
    limit: Annotated[str | None, typer.Option("--limit", metavar="N", help="How many GPUs to replay; 8.")] = None,
    output: options.FormatOption = options.Format.table,
    attempt: options.AttemptOption = None,
    scheduler: options.SchedulerOption = None,
    **changes: Any,
) -> None:
    """Predict the peak of a changed job, by replaying its allocations through a model of PyTorch's allocator."""
    with memtrace_analysis.open(trace, attempt=attempt, scheduler=scheduler) as opened:
        show(opened.whatif(ranks=ranks, devices=devices, limit=limit, **changes), output)
