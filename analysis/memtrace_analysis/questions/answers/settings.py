"""How the job really ran: whether checkpointing was on, which attention kernel it used, and the like."""

from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section


def answer(inquiry: Inquiry) -> list[Section]:
    rows = inquiry.answer_with("settings")
    if unknown := sorted({*(inquiry.parameters["setting"] or ())} - {row["setting"] for row in rows}):
        inquiry.note(f"Cannot tell: the trace does not show the job's setting for {words.listed(unknown)}.")
    groups = layout.grouped(rows, lambda row: (row["setting"], row["value"])).values()
    shown = [group[0] | {"ranks": layout.who({"members": group})} for group in groups]
    section = layout.table("", shown, layout.columns("setting", "ranks", "value"), most=40)
    section.may_cut = False
    return [section] if rows else []
