"""What the ranks sent one another, and where they disagree or wait."""

from memtrace_analysis.questions.answers import diagnosed
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size


def answer(inquiry: Inquiry) -> list[Section]:
    rows = inquiry.answer_with("collectives", grouping=inquiry.group_by)
    mismatches = diagnosed.sections(diagnosed.findings(inquiry, "collective_mismatch", whole_job=True))
    if not rows:
        inquiry.note("No recorded collective matches.")
        return mismatches
    unfinished: layout.Cells = {"unfinished": lambda row: str(row["unfinished"] or "")}
    cells = layout.columns("rank", {"group": "group_name"}, "op", "bytes", "calls", "total_bytes", unfinished, "line")
    keys = ["group_name", "op", "calls", "unfinished", "file", "line"]
    if inquiry.group_by == "call":
        keys, cells = (
            [*keys, "seq"],
            layout.columns("rank", {"group": "group_name"}, "seq", "op", "bytes", unfinished, "line"),
        )
    shown = layout.merged(rows, keys, ["bytes"], always=True)
    calls, total = (sum(row[column] or 0 for row in rows) for column in ("calls", "total_bytes"))
    section = layout.table(f"{count(calls, 'call')} of {words.whose(rows)}, {format_size(total)} in all", shown, cells)
    if not mismatches:
        section.lines.append("The trace shows no mismatched collective, and no rank that the others wait for.")
    return [*mismatches, section]
