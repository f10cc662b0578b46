"""Why the job failed, what was live then, and what followed."""

import re

from memtrace_analysis.findings import Context, oom_step
from memtrace_analysis.findings.oom_verdicts import explain, requester
from memtrace_analysis.questions.answers import describe, diagnosed, groupings
from memtrace_analysis.questions.catalog import PROCESS_FILTERS
from memtrace_analysis.questions.filters import FILTERS
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_size

_KINDS = ("oom", "fragmentation", "killed", "shm_pressure", "collective_mismatch")
_ROWS = 8
_ABOUT_MEMORY = re.compile(r"out.of.memory|alloc", re.IGNORECASE)


def answer(inquiry: Inquiry) -> list[Section]:
    context = Context(inquiry.database)
    inquiry.parameters["not_fragmented"] = oom_step.not_fragmented(context)
    rows = inquiry.answer_with("failure")
    narrowing = inquiry.filters.keys() - {"limit", "group_by", "at", "stack"}
    # From here on the whole job counts: the cause of one rank's failure is often on another.
    inquiry.parameters |= dict.fromkeys([*FILTERS, "process_ids", "device_keys"])
    everything = inquiry.rows("failure")
    found = [
        each for each in diagnosed.findings(inquiry, *_KINDS) if each.kind != "shm_pressure" or each.severity == "error"
    ]
    if not everything:
        inquiry.note("No allocation failed, and no process is known to have crashed or been killed.")
        return diagnosed.sections(found)
    if not rows:
        inquiry.note("No failure matches the filters. The job's own failure is shown; ask without them for its rows.")
    elif narrowing and rows[0] != everything[0]:
        inquiry.note(f"The job's first failure was elsewhere: {words.whose(everything[:1])} {_what(everything[0])}.")
    if rows and rows[0]["kind"] != "oom" and narrowing - PROCESS_FILTERS:
        inquiry.note("This is not a failed GPU allocation, so filters on device, step, phase and source do not apply.")
    first = (rows or everything)[0]
    sections = _oom(inquiry, context, first) if first["kind"] == "oom" else [_ending(first)]
    if first["kind"] == "oom":
        own = [finding for finding in found if first["rank"] in (*finding.ranks, None)]
        fixes = [finding.fix for kind in ("fragmentation", "oom") for finding in own if finding.kind == kind]
        tensors = [
            text
            for each in own
            if each.failed_ns == first["ts_ns"]
            for label, text in each.labelled
            if label == "Allocating"
        ]
        sections[0].lines += [f"It was allocating {tensor}." for tensor in tensors[:1]]
        sections[0].lines += _shortfall(context, first)
        sections[0].lines += [f"Fix: {fix}." for fix in fixes[:1]]
        found = [finding for finding in found if finding.kind not in ("oom", "fragmentation")]
    return [*sections, *diagnosed.sections(found), *_others([row for row in everything if row != first])]


def _what(row: layout.Row) -> str:
    if row["kind"] == "oom":
        survived = ", and survived" if row["outcome"] == "survived" else ""
        if row["requester"]:
            return f"ran out of memory on {row['device']} for {requester(row)}{survived}"
        return f"could not allocate {format_size(row['requested_bytes'])} on {row['device']}{survived}"
    raised = f"raised {(row['message'] or 'an exception').partition(':')[0]}"
    return {"killed": "exited without closing its trace", "host_oom": "ran out of host RAM"}.get(row["kind"], raised)


def _title(row: Row) -> str:
    return f"{layout.capitalised(words.whose([row]))} {_what(row)}"


def _ending(row: Row) -> Section:
    where = f" (at {layout.where(row)})" if row["file"] else ""
    lines = [f"{row['message'][:300]}{where}"] if row["message"] else []
    if row["kind"] == "exception":
        unseen = "The message mentions memory, but the trace has no failed GPU allocation."
        lines.append(unseen if _ABOUT_MEMORY.search(row["message"] or "") else "That is not a failed allocation.")
    return Section(_title(row), lines=lines)


def _oom(inquiry: Inquiry, context: Context, row: Row) -> list[Section]:
    (cause,) = oom_step.settled(context, inquiry.rows("details/oom_cause", oom_id=row["oom_id"]))
    headline = Section(_title(row), lines=[explain(cause)])
    details = {"{}": row["op"], "in {}": row["module"], "at {}": layout.where(row), "in step {}": row["step"]}
    details["({} phase)"] = None if row["phase"] == "other" else row["phase"]
    if asked_by := " ".join(text.format(value) for text, value in details.items() if value not in (None, "")):
        headline.lines.append(f"Asked for by: {asked_by}.")
    if cause["moment_id"] is None:
        return [headline]
    inquiry.parameters |= {"gpu_moment": "oom", "host_moment": "oom", "oom_id": row["oom_id"]}
    held = inquiry.rows("top_allocations", **groupings.parameters("pattern", {}) | {"usual": _ROWS, "most": _ROWS})
    title = f"Live then: {format_size(row['allocated_bytes'])}, of {format_size(row['reserved_bytes'])} reserved"
    live = layout.table(title, held, groupings.cells("pattern", held, row["allocated_bytes"]))
    if categories := describe.by_category(inquiry):
        live.lines.append(f"By category: {layout.amounts(categories)}.")
    return [headline, live]


def _shortfall(context: Context, row: Row) -> list[str]:
    """The job may have needed far more than the failed request."""
    lacking = (row["requested_bytes"] or 0) - (row["device_free_bytes"] or 0)
    is_full = row["verdict"] == "full" and row["device_free_bytes"] is not None and lacking > 0
    lines = [f"That request alone needed {format_size(lacking)} more than was free."] if is_full else []
    predictor = None if row["requester"] else context.predictor_at(row)
    return [*lines, f"The whole step {needs}."] if predictor and (needs := oom_step.describe(predictor)) else lines


def _others(rows: list[Row]) -> list[Section]:
    groups = layout.grouped(rows, lambda row: (row["kind"], row["outcome"], row["file"], row["line"])).values()
    shown = [group[0] | {"rank": layout.who({"members": group}), "times": len(group)} for group in groups]
    cells = layout.columns({"rank": "rank"}, "times", {"what": _what}, "line")
    return [layout.table("The other failures", shown, cells, most=8)] if rows else []
