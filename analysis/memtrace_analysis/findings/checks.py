"""The three results of looking for one kind of fault: found, clear, or unknown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from memtrace_analysis.findings import needs
from memtrace_analysis.findings.case import Case
from memtrace_analysis.findings.finding import Finding

RESULTS = ("found", "clear", "unknown")


@dataclass(frozen=True)
class Check:
    kind: str
    result: str
    reason: str


def check(case: Case, kind: str, shown: Sequence[Finding], hidden: Sequence[Finding]) -> Check:
    """`hidden` are the findings that were left out because another explains them."""
    own = [finding for finding in shown if finding.kind == kind]
    if faults := [finding for finding in own if finding.excuse is None]:
        return Check(kind, "found", faults[0].title)
    if explained := [finding for finding in hidden if finding.kind == kind and finding.excuse is None]:
        causes = sorted({finding.kind for finding in shown} & {*explained[0].explained_by})
        return Check(kind, "unknown", f"its signs are explained by {' and '.join(causes) or 'another finding'}")
    if reasons := case.reasons_against(kind):
        return Check(kind, "unknown", "; ".join(reasons))
    if own:
        return Check(kind, "clear", "the growth that was seen is no fault; the info findings say why")
    run = case.database.run
    return Check(kind, "clear", needs.NEEDS[kind].if_clear if needs.is_possible(kind, run) else "the job has one rank")
