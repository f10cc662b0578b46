"""What keeps growing: tensors by site, loader workers, or garbage that waits for the collector."""

from memtrace_analysis.findings.kinds.leak import TOO_SLOW
from memtrace_analysis.questions import instants
from memtrace_analysis.questions.answers import verdicts
from memtrace_analysis.questions.catalog import PROCESS_FILTERS
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_SITE: layout.Cells = {"op": "op", "module": "module", "line": layout.where}
_KEYS = ["op", "module", "file", "line"]


def answer(inquiry: Inquiry) -> list[Section]:
    if "role" in inquiry.filters:
        return _workers(inquiry)
    if "freed_in" in inquiry.filters:
        return _garbage(inquiry)
    inquiry.parameters["in_steps"] = instants.has_steps(inquiry)
    rows = inquiry.answer_with("leaks", keys=_KEYS if inquiry.group_by == "site" else [""])
    kinds = ["leak", "unused_graph", "gc_retained", "rpc_retained", "outside_allocator"] + ["host_growth"] * (
        "cpu" in inquiry.parameters["places"]
    )
    found = verdicts.findings(inquiry, *kinds)
    leaks = [finding for finding in found if finding.kind == "leak" and finding.excuse in (None, TOO_SLOW)]
    if not rows:
        _say_none(inquiry, is_filtered=bool(leaks))
        return verdicts.sections([finding for finding in found if finding not in leaks])
    cells: layout.Cells = {
        "rank": layout.who,
        "device": layout.devices,
        "growth": "bytes",
        "blocks": "blocks",
        "rate": _rate,
        **_SITE,
    }
    section = layout.table("Live memory that keeps growing", layout.merged(rows, _KEYS, ["bytes"], always=True), cells)
    if rows[0]["bytes_per_step"] is not None:
        section.lines.append(f"Measured from step {rows[0]['first_step']} to step {rows[0]['last_step']}.")
    return [section, *verdicts.sections(found)]


def _rate(row: layout.Row) -> str:
    if row.get("bytes_per_step") is not None:
        return f"{format_size(row['bytes_per_step'])}/step"
    return "" if row["bytes_per_second"] is None else f"{format_size(row['bytes_per_second'])}/s"


def _say_none(inquiry: Inquiry, is_filtered: bool) -> None:
    (evidence,) = inquiry.rows("details/leak_evidence")
    if is_filtered:
        inquiry.note('No leak matches the filters, but the job has one. Ask "leaks" alone.')
    elif not evidence["sufficient"]:
        inquiry.note(
            f"The run is too short to tell a leak from warm-up ({count(evidence['steps'] or 0, 'step')}). "
            "Record a longer one."
        )
    else:
        short = f" {count(evidence['too_short'], 'process')} ran too briefly to tell." * bool(evidence["too_short"])
        inquiry.note(f"No leak of tensors: no line's live memory keeps growing for no reason.{short}")


def _workers(inquiry: Inquiry) -> list[Section]:
    usable = {"role", "limit", "min_bytes", "max_bytes", "min_step", "max_step", *PROCESS_FILTERS}
    usable |= {"devices"} if inquiry.filters.get("devices") == ["cpu"] else set()
    inquiry.refuse(
        *sorted(set(inquiry.filters) - usable - {"group_by"}), because="only a loader worker's total RAM is recorded"
    )
    rows = inquiry.answer_with("leaks_in_workers")
    found = verdicts.sections(verdicts.findings(inquiry, "host_growth"))
    if not rows:
        inquiry.note("The trace has no matching sample of a loader worker.")
        return found
    cells: layout.Cells = {
        "rank": layout.who,
        "workers": lambda row: str(len(row["members"])),
        "growth": "bytes",
        "from": "first_bytes",
        "to": "last_bytes",
        "rate": _rate,
    }
    section = layout.table("Private RAM of each loader worker", layout.merged(rows, (), ["bytes"], always=True), cells)
    if not found:
        section.lines.append("`memtrace diagnose` does not count that as a leak.")
    return [section, *found]


def _garbage(inquiry: Inquiry) -> list[Section]:
    inquiry.refuse("min_step", "max_step", because="the collector's frees are totalled over the whole run")
    rows = inquiry.answer_with("leaks_freed_by_gc")
    if not rows:
        inquiry.note("No matching tensor was seen to be freed by the cycle collector.")
        return []
    cells: layout.Cells = {"rank": layout.who, "device": layout.devices, "freed": "bytes", "blocks": "blocks", **_SITE}
    section = layout.table("Freed by the cycle collector", layout.merged(rows, _KEYS, ["bytes"], always=True), cells)
    return [section, *verdicts.sections(verdicts.findings(inquiry, "gc_retained"))]
