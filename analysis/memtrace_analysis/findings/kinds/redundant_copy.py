"""A tensor that holds no more information than a much smaller one, or than another that is live."""

from collections.abc import Iterator

from memtrace_analysis.findings import Context, Finding
from memtrace_analysis.findings.kinds import _waste


def find(context: Context) -> Iterator[Finding]:
    return _waste.find(context, "redundant_copy")
