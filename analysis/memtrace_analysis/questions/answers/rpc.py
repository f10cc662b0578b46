"""Which rank called which, and what the calls allocated on the callee."""

from memtrace_analysis.questions.answers import diagnosed
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count


def answer(inquiry: Inquiry) -> list[Section]:
    if not (rows := inquiry.answer_with("rpc", grouping=inquiry.group_by)):
        inquiry.note("No recorded RPC request matches.")
        return []
    ranks: layout.Cells = {"caller": "caller_rank", "callee": "callee_rank"}
    cells = layout.columns(ranks, "calls", "allocated_bytes", {"live at end": "live_bytes"}, "function", "line")
    section = layout.table(count(sum(row["calls"] for row in rows), "request"), rows, cells)
    section.lines.append("The sizes are the callee's allocations while it served those requests.")
    if inquiry.parameters["process_ids"] is not None:
        section.lines.append("A rank selects the requests that it sent and those that it served.")
    return [*diagnosed.sections(diagnosed.findings(inquiry, "rpc_retained")), section]
