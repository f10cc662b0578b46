"""The findings that bear on a question. They come from `memtrace diagnose` itself, so the two cannot disagree."""

from memtrace_analysis.findings import Finding, diagnose
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.text.sections import Section

_MOST = 4


def findings(inquiry: Inquiry, *kinds: str, whole_job: bool = False) -> list[Finding]:
    """Those of the selected processes, unless `whole_job`."""
    diagnosis = diagnose(inquiry.whole, only=kinds)
    inquiry.notes += (note for note in diagnosis.notes if note not in inquiry.whole.notes)
    selected = None if whole_job else inquiry.parameters["process_ids"]
    return [
        finding
        for finding in diagnosis.findings
        if selected is None
        or not finding.subjects
        or any(subject.process_id in selected for subject in finding.subjects)
    ]


def sections(found: list[Finding]) -> list[Section]:
    return [
        Section(
            finding.title,
            lines=[
                *finding.details,
                *(f"{label}: {text}." if label else f"{text}." for label, text in finding.labelled),
                f"Fix: {finding.fix}.",
            ],
        )
        for finding in found[:_MOST]
    ]
