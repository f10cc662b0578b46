"""Which process has a CUDA context on which GPU, and which call created it."""

from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size


def answer(inquiry: Inquiry) -> list[Section]:
    rows = inquiry.answer_with("contexts")
    sections = [_contexts(rows)] if rows else []
    if not rows:
        inquiry.note("No recorded CUDA context matches.")
    if tensors := inquiry.rows("details/wrong_gpu_tensors"):
        cells = layout.columns("rank", "device", {"allocated": "bytes", "live at end": "live_bytes"}, "op", "line")
        shown = layout.merged(tensors, ("op", "file", "line"), ["bytes"], always=True)[:8]
        sections.append(layout.table("Tensors on GPUs that are not their rank's own", shown, cells))
    return sections


def _contexts(rows: list[Row]) -> Section:
    whose: layout.Cells = {"GPU": lambda row: {True: "wrong", False: "own"}.get(row["stray"], "")}
    thread: layout.Cells = {"thread": lambda row: str(row["thread"] or "") if len(layout.members(row)) == 1 else ""}
    cells = layout.columns("rank", "device", "bytes", whose, {"created by": "call"}, "line", thread)
    shown = layout.merged(rows, ("stray", "call", "file", "line"), ["bytes"])
    section = layout.table(count(len(rows), "context"), shown, cells)
    if not (wrong := [row for row in rows if row["stray"]]):
        section.lines.append("None of them is on the wrong GPU.")
        return section
    sizes = [row["bytes"] for row in wrong]
    cost = "of unknown size" if None in sizes else f"{format_size(sum(sizes))} in all"
    section.lines.append(f"On the wrong GPU: {count(len(wrong), 'context')} of {words.whose(wrong)}, {cost}.")
    if current := {row["current_device"] for row in wrong if row["current_device"] == row["device"]}:
        section.lines.append(f"The calling thread's current device was {', '.join(sorted(current)[:4])}.")
    section.lines.append("`memtrace diagnose` gives the fix.")
    return section
