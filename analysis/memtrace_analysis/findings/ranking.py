"""Give each cause one finding, and put the worst first."""

from collections import defaultdict
from collections.abc import Iterable

from memtrace_analysis.findings.finding import SEVERITIES, Finding, Subject


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """Errors in the order in which they happened, so that a cause precedes its consequences.

    The rest go by what their fixes save, or by size where that cannot be replayed.
    """
    kept = sorted(findings, key=_order)
    for finding in reversed(kept.copy()):
        others = [other for other in kept if other is not finding]
        if _is_explained(finding, others):
            kept = others
    return kept


def _order(finding: Finding) -> tuple[int, bool, float, int, int, str]:
    failed = finding.failed_ns if finding.severity == "error" and finding.failed_ns is not None else float("inf")
    saves = (finding.bytes or 0) if finding.saves_bytes is None else finding.saves_bytes
    return _level(finding), finding.harmless_reason is not None, failed, -saves, -(finding.bytes or 0), finding.kind


def _level(finding: Finding) -> int:
    return SEVERITIES.index(finding.severity)


def _is_explained(finding: Finding, others: list[Finding]) -> bool:
    """A finding never hides one of a higher severity."""
    covered: dict[int, set[Subject]] = defaultdict(set)
    for other in others:
        if other.kind in finding.explained_by and other.harmless_reason is None and _level(other) <= _level(finding):
            for subject in other.subjects:
                covered[subject.process_id].add(subject)
    return bool(finding.subjects) and all(
        any(_overlap(subject, cause) for cause in covered[subject.process_id]) for subject in finding.subjects
    )


def _overlap(first: Subject, second: Subject) -> bool:
    return all(a is None or b is None or a == b for a, b in zip(first, second, strict=True))
