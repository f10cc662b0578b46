"""Memory that is live at the peak, and is not read again before it is freed."""

from collections.abc import Iterator

from memtrace_analysis.findings import Context, Finding
from memtrace_analysis.findings.kinds import _waste


def find(context: Context) -> Iterator[Finding]:
    return _waste.find(context, "unused_at_peak")
