"""What keeps growing: tensors by call site, DataLoader workers, or garbage that waits for the collector."""

from memtrace_analysis.findings.kinds.leak import TOO_SLOW
from memtrace_analysis.questions.answers import diagnosed, groupings
from memtrace_analysis.questions.catalog import PROCESS_FILTERS
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size


def answer(inquiry: Inquiry) -> list[Section]:
    if "role" in inquiry.filters:
        return _workers(inquiry)
    if "freed_in" in inquiry.filters:
        return _garbage(inquiry)
    rows = inquiry.answer_with("leaks", keys=groupings.keys("site") if inquiry.group_by == "site" else ["rank"])
    kinds = ["leak", "unused_graph", "gc_retained", "rpc_retained", "outside_allocator"]
    if "cpu" in inquiry.parameters["device_keys"]:
        kinds.append("host_growth")
    found = diagnosed.findings(inquiry, *kinds)
    if not rows:
        leaks = [finding for finding in found if finding.kind == "leak" and finding.harmless_reason in (None, TOO_SLOW)]
        inquiry.note(
            'No leak matches the filters, but the job has one. Ask "leaks" alone.' if leaks else _none(inquiry)
        )
        return diagnosed.sections([finding for finding in found if finding not in leaks])
    section = _by_site("Live memory that keeps growing", "growth", rows)
    if rows[0]["bytes_per_step"] is not None:
        section.lines.append(f"Measured from step {rows[0]['first_step']} to step {rows[0]['last_step']}.")
    return [section, *diagnosed.sections(found)]


def _by_site(title: str, heading: str, rows: list[Row]) -> Section:
    cells = layout.columns("rank", "device", {heading: "bytes"}, "blocks", {"rate": _rate}, "op", "module", "line")
    return layout.table(title, layout.merged(rows, ("op", "module", "file", "line"), ["bytes"], always=True), cells)


def _rate(row: layout.Row) -> str:
    if row.get("bytes_per_step") is not None:
        return f"{format_size(row['bytes_per_step'])}/step"
    return "" if row.get("bytes_per_second") is None else f"{format_size(row['bytes_per_second'])}/s"


def _none(inquiry: Inquiry) -> str:
    (evidence,) = inquiry.rows("details/leak_evidence")
    if not evidence["sufficient"]:
        steps = count(evidence["steps"] or 0, "step")
        return f"The run is too short to tell a leak from warm-up ({steps}). Record a longer one."
    short = f" {count(evidence['too_short'], 'process')} ran too briefly to tell." if evidence["too_short"] else ""
    return f"No leak of tensors: no line has unexplained growth in its live memory.{short}"


def _workers(inquiry: Inquiry) -> list[Section]:
    usable = {"role", "limit", "group_by", "min_bytes", "max_bytes", "min_step", "max_step", *PROCESS_FILTERS}
    usable |= {"devices"} if inquiry.filters.get("devices") == ["cpu"] else set()
    inquiry.refuse(*sorted(inquiry.filters.keys() - usable), because="only a DataLoader worker's total RAM is recorded")
    rows = inquiry.answer_with("leaks_in_workers")
    found = diagnosed.sections(diagnosed.findings(inquiry, "host_growth"))
    if not rows:
        inquiry.note("The trace has no matching sample of a DataLoader worker.")
        return found
    workers: layout.Cells = {"workers": lambda row: str(len(row["members"]))}
    cells = layout.columns("rank", workers, {"growth": "bytes"}, "first_bytes", "last_bytes", {"rate": _rate})
    shown = layout.merged(rows, (), ["bytes"], always=True)
    section = layout.table("Private RAM of each DataLoader worker", shown, cells)
    if not found:
        section.lines.append("`memtrace diagnose` does not count that as a leak.")
    return [section, *found]


def _garbage(inquiry: Inquiry) -> list[Section]:
    inquiry.refuse("min_step", "max_step", because="what the garbage collector frees is totalled over the whole run")
    if not (rows := inquiry.answer_with("leaks_freed_by_gc")):
        inquiry.note("No matching tensor was seen to be freed by Python's garbage collector.")
        return []
    section = _by_site("Freed by Python's garbage collector", "freed", rows)
    return [section, *diagnosed.sections(diagnosed.findings(inquiry, "gc_retained"))]
