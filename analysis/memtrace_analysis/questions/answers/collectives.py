"""What the ranks sent one another, and where they disagree or wait."""

from memtrace_analysis.questions.answers import verdicts
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size


def answer(inquiry: Inquiry) -> list[Section]:
    names_devices = "devices" in inquiry.filters or "exclude_devices" in inquiry.filters
    named_places = inquiry.parameters["places"] if names_devices else None
    rows = inquiry.answer_with("collectives", grouping=inquiry.group_by, named_places=named_places)
    mismatches = verdicts.sections(verdicts.findings(inquiry, "collective_mismatch", whole_job=True))
    if not rows:
        inquiry.note("No recorded collective matches.")
        return mismatches
    cells: layout.Cells = {
        "rank": layout.who,
        "group": "group_name",
        "op": "op",
        "size": "bytes",
        "calls": "calls",
        "total": "total_bytes",
        "unfinished": lambda row: str(row["unfinished"] or ""),
        "line": layout.where,
    }
    shown = layout.merged(rows, ("group_name", "op", "calls", "unfinished", "file", "line"), ("bytes",), always=True)
    calls, total = (sum(row[column] or 0 for row in rows) for column in ("calls", "total_bytes"))
    section = layout.table(f"{count(calls, 'call')} of {layout.whose(rows)}, {format_size(total)} in all", shown, cells)
    if not mismatches:
        section.lines.append("The trace shows no disagreement between ranks, and no rank that the others wait for.")
    return [*mismatches, section]
