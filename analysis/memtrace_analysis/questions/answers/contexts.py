"""Who has a context on which GPU, and which call made it."""

from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size


def answer(inquiry: Inquiry) -> list[Section]:
    rows = inquiry.answer_with("contexts")
    sections = [_contexts(rows)] if rows else []
    if not rows:
        inquiry.note("No recorded CUDA context matches.")
    if tensors := inquiry.rows("details/stray_tensors"):
        cells: layout.Cells = {
            "rank": layout.who,
            "device": layout.devices,
            "allocated": "bytes",
            "live at end": "live_bytes",
            "op": "op",
            "line": layout.where,
        }
        shown = layout.merged(tensors, ("op", "file", "line"), ("bytes",), always=True)[:8]
        sections.append(layout.table("Tensors on GPUs that are not their rank's own", shown, cells))
    return sections


def _contexts(rows: list[Row]) -> Section:
    cells: layout.Cells = {
        "rank": layout.who,
        "device": layout.devices,
        "size": "bytes",
        "stray": lambda row: {True: "stray", False: "own"}.get(row["stray"], ""),
        "created by": "call",
        "line": layout.where,
        "thread": lambda row: str(row["thread"] or "") if len(row.get("members", ())) < 2 else "",
    }
    section = layout.table(
        count(len(rows), "context"), layout.merged(rows, ("stray", "call", "file", "line"), ("bytes",)), cells
    )
    strays = [row for row in rows if row["stray"]]
    if not strays:
        section.lines.append("None of them is a stray.")
        return section
    sizes = [row["bytes"] for row in strays]
    cost = "of unknown size" if None in sizes else f"{format_size(sum(sizes))} in all"
    section.lines.append(f"Stray: {count(len(strays), 'context')} of {layout.whose(strays)}, {cost}.")
    if current := {row["current_device"] for row in strays if row["current_device"] == row["device"]}:
        section.lines.append(f"The calling thread's current device was {', '.join(sorted(current)[:4])}.")
    section.lines.append("`memtrace diagnose` gives the fix.")
    return section
