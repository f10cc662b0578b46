"""Why the job failed, what was live then, and what followed."""

import re

from memtrace_analysis.findings.oom_verdicts import explain, requester
from memtrace_analysis.questions.answers import holdings, verdicts
from memtrace_analysis.questions.catalog import PROCESS_FILTERS
from memtrace_analysis.questions.filters import FILTERS
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_KINDS = ("oom", "fragmentation", "killed", "shm_pressure", "collective_mismatch")
_MOST_HOLDERS = 8
_ABOUT_MEMORY = re.compile(r"out.of.memory|alloc", re.IGNORECASE)


def answer(inquiry: Inquiry) -> list[Section]:
    if "devices" not in inquiry.filters and "exclude_devices" not in inquiry.filters:
        inquiry.parameters["places"] = None  # a process's very first allocation can be the one that fails
    rows = inquiry.answer_with("failure")
    is_narrowed = set(inquiry.filters) - {"limit", "group_by", "at", "stack"}
    # From here on the whole job counts: the cause of one rank's death is often on another.
    inquiry.parameters |= dict.fromkeys([*FILTERS, "process_ids", "places"])
    everything = inquiry.rows("failure")
    found = [
        finding
        for finding in verdicts.findings(inquiry, *_KINDS)
        if finding.kind != "shm_pressure" or finding.severity == "error"
    ]
    if not everything:
        inquiry.note("No allocation failed, and no process is known to have ended badly.")
        return verdicts.sections(found)
    if not rows:
        inquiry.note("No failure matches the filters. What did fail is shown instead; ask without them for its rows.")
    elif is_narrowed and rows[0] != everything[0]:
        inquiry.note(f"The job's first failure is another: {layout.whose(everything[:1])}, {_what(everything[0])}.")
    if rows and rows[0]["kind"] != "oom" and is_narrowed - PROCESS_FILTERS:
        inquiry.note(
            "Filters on the device, step, phase and source apply to failed GPU allocations only, and this is not one."
        )
    first = (rows or everything)[0]
    sections = _oom(inquiry, first) if first["kind"] == "oom" else [_ending(first)]
    if first["kind"] == "oom":
        own = [finding for finding in found if first["rank"] in (*finding.ranks, None)]
        fixes = [finding.fix for kind in ("fragmentation", "oom") for finding in own if finding.kind == kind]
        sections[0].lines += _shortfall(inquiry, first)
        sections[0].lines += [f"Fix: {fix}." for fix in fixes[:1]]
        found = [finding for finding in found if finding.kind not in ("oom", "fragmentation")]
    return [*sections, *verdicts.sections(found), *_others([row for row in everything if row != first])]


def _what(row: layout.Row) -> str:
    if row["kind"] == "oom":
        survived = ", and survived" if row["outcome"] == "survived" else ""
        if row["requester"]:
            return f"had no room on {row['device']} for {requester(row)}{survived}"
        return f"could not allocate {format_size(row['requested_bytes'])} on {row['device']}{survived}"
    if row["kind"] == "killed":
        return "ended without a goodbye"
    return (
        "ran out of host RAM"
        if row["kind"] == "host_oom"
        else f"raised {(row['message'] or 'an exception').partition(':')[0]}"
    )


def _title(row: Row) -> str:
    return f"{layout.capitalised(layout.whose([row]))} {_what(row)}"


def _ending(row: Row) -> Section:
    lines = (
        [f"{row['message'][:300]}" + (f" (at {layout.where(row)})" if row["file"] else "")] if row["message"] else []
    )
    if row["kind"] == "exception":
        unseen = "That speaks of memory, but the trace has no failed allocation on a GPU to go with it."
        lines.append(unseen if _ABOUT_MEMORY.search(row["message"] or "") else "That is not a failed allocation.")
    return Section(_title(row), lines=lines)


def _oom(inquiry: Inquiry, row: Row) -> list[Section]:
    (cause,) = inquiry.rows("details/oom_cause", oom_id=row["oom_id"])
    details = [row["op"], row["module"] and f"in {row['module']}", row["file"] and f"at {layout.where(row)}"]
    details += [
        row["step"] is not None and f"in step {row['step']}",
        row["phase"] not in (None, "other") and f"({row['phase']} phase)",
    ]
    asked_by = " ".join(filter(None, details))
    headline = Section(_title(row), lines=[explain(cause), *[f"Asked for by: {asked_by}."] * bool(asked_by)])
    if cause["moment_id"] is None:
        return [headline]
    inquiry.parameters |= {"gpu_moment": "oom", "host_moment": "oom", "oom_id": row["oom_id"]}
    held = inquiry.rows("patterns", usual=_MOST_HOLDERS, most=_MOST_HOLDERS, per_cpu_rank=True)
    title = f"Live then: {format_size(row['allocated_bytes'])}, of {format_size(row['reserved_bytes'])} reserved"
    live = layout.table(title, held, holdings.cells("pattern", held, row["allocated_bytes"]))
    if categories := {part["category"]: part["bytes"] for part in inquiry.rows("details/categories")}:
        live.lines.append(f"By category: {layout.amounts(categories)}.")
    return [headline, live]


def _shortfall(inquiry: Inquiry, row: Row) -> list[str]:
    """The failed request is only the least that was lacking. A first forward pass shows how much was still to come."""
    lacking = (row["requested_bytes"] or 0) - (row["device_free_bytes"] or 0)
    is_full = row["verdict"] == "full" and row["device_free_bytes"] is not None and lacking > 0
    lines = [f"That request alone was short of {format_size(lacking)}."] * is_full
    layers = inquiry.rows("details/layers_reached", oom_id=row["oom_id"]) if row["phase"] == "forward" else []
    for reached in layers:
        lines.append(
            f"The forward pass had reached {reached['layer']}, with {count(reached['remaining'], 'layer')} of "
            f"{reached['layers']:,} still to come. Each earlier one kept {format_size(reached['each_bytes'])} or "
            f"more, so it needed about {format_size(reached['each_bytes'] * reached['remaining'])} more, before the "
            "loss and the backward pass."
        )
    return lines


def _others(rows: list[Row]) -> list[Section]:
    groups = layout.alike(rows, lambda row: (row["kind"], row["outcome"], row["file"], row["line"]), lambda _: ())
    shown = [group[0] | {"members": group, "times": len(group)} for group in groups]
    section = layout.table(
        "", shown, {"rank": layout.who, "times": "times", "what": _what, "line": layout.where}, most=8
    )
    section.title = "The other failures"
    return [section] if rows else []
