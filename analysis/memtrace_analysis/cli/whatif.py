"""memtrace whatif"""

from typing import Annotated, Any

import typer

import memtrace_analysis
from memtrace_analysis.cli import failures, options
from memtrace_analysis.cli.filter_flags import with_flags
from memtrace_analysis.cli.output import show
from memtrace_analysis.errors import NotRecorded
from memtrace_analysis.questions.catalog import CHANGES

_STATUSES = {True: 0, False: 1, None: 3}


@with_flags({*CHANGES, "ranks", "devices", "limit"})
def whatif(
    trace: options.TraceArgument = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 0 if the changed job fits, 1 if it does not, and 3 if unknown.")
    ] = False,
    output: options.FormatOption = options.Format.table,
    attempt: options.AttemptOption = None,
    scheduler: options.SchedulerOption = None,
    **changes: Any,
) -> None:
    """Predict the peak of a changed job, by replaying its allocations through a model of PyTorch's allocator."""
    from memtrace_analysis.questions.answers.whatif import verdict

    with memtrace_analysis.open(trace, attempt=attempt, scheduler=scheduler) as opened:
        try:
            answer = opened.whatif(**changes)
        except NotRecorded as error:
            if not check:
                raise
            failures.report(str(error), output is options.Format.json)
            raise typer.Exit(_STATUSES[None]) from None
        show(answer, output)
    if check:
        raise typer.Exit(_STATUSES[verdict(answer.rows.to_pylist())])
