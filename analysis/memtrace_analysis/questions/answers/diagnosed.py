"""The findings that relate to a question. They come from `memtrace diagnose` itself, so the two cannot disagree."""

from memtrace_analysis.findings import Finding, diagnose
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.text.sections import Section

_MOST = 4


def findings(inquiry: Inquiry, *kinds: str, whole_job: bool = False) -> list[Finding]:
    """Those of the selected processes, unless `whole_job`."""
    diagnosis = diagnose(inquiry.database, only=kinds)
    inquiry.notes += (note for note in diagnosis.notes if note not in inquiry.database.notes)
    if whole_job or (selected := inquiry.parameters["process_ids"]) is None:
        return diagnosis.findings
    return [
        finding
        for finding in diagnosis.findings
        if not finding.subjects or any(subject.process_id in selected for subject in finding.subjects)
    ]


def sections(found: list[Finding]) -> list[Section]:
    return [finding.section for finding in found[:_MOST]]
