"""memtrace whatif"""

from typing import Any

import memtrace_analysis
from memtrace_analysis.cli import options
from memtrace_analysis.cli.filter_flags import with_flags
from memtrace_analysis.cli.output import show
from memtrace_analysis.questions.catalog import CHANGES


@with_flags({*CHANGES, "ranks", "devices", "limit"})
def whatif(
    trace: options.TraceArgument = None,
    output: options.FormatOption = options.Format.table,
    attempt: options.AttemptOption = None,
    scheduler: options.SchedulerOption = None,
    **changes: Any,
) -> None:
    """Predict the peak of a changed job, by replaying its allocations through a model of PyTorch's allocator."""
    with memtrace_analysis.open(trace, attempt=attempt, scheduler=scheduler) as opened:
        show(opened.whatif(**changes), output)
