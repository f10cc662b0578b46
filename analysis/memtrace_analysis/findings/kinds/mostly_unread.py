"""A large result of which only a small part is ever read."""

from collections.abc import Iterator

from memtrace_analysis.findings import Context, Finding
from memtrace_analysis.findings.kinds import _waste


def find(context: Context) -> Iterator[Finding]:
    return _waste.find(context, "mostly_unread")
