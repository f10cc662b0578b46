"""Which variables and references in the code keep each device's memory alive."""

from memtrace_analysis.questions import scope
from memtrace_analysis.questions.answers import describe
from memtrace_analysis.questions.filters import LARGEST
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.result import Row
from memtrace_analysis.text import heap_scans, layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_USUAL_LIMIT = 15
_NEAR_PEAK = 0.9
_WHY_FREED = {
    "activation": " It is an activation, which autograd's graph keeps until the backward pass.",
    "temporary": " It is a temporary, to which only the running op or its caller refers.",
}
_MEANINGS = {
    "view": "a view keeps its whole storage alive",
    "graph": "an autograd graph keeps what it saved for backward",
    "traceback": "an exception's traceback keeps the variables of its frames",
    "cycle": "garbage in a reference cycle waits for gc.collect()",
    "native": "no variable was found for it; C++ code may hold it, as with a library's workspace or a running op",
}


def answer(inquiry: Inquiry) -> list[Section]:
    filters = inquiry.filters
    inquiry.parameters["choice"] = filters.get("at", "usual")
    most = filters.get("limit", LARGEST if "min_bytes" in filters else _USUAL_LIMIT)
    rows = inquiry.answer_with("keepers", most=most, by_block=inquiry.group_by == "block")
    listed = layout.grouped(rows, layout.device_of)
    devices: list[Row] = [row | {"rows": listed[layout.device_of(row)]} for row in inquiry.rows("details/heap_scans")]
    unscanned = [row for row in devices if row["census_id"] is None]
    processes = inquiry.database.run.processes
    for cause, members in layout.grouped(unscanned, lambda row: _why_no_scan(processes[row["process_id"]])).items():
        where = f"{layout.devices({'members': members})} of {words.whose(members)}"
        inquiry.note(f"The variables that keep memory alive on {where} are unknown: {cause}.")
    scans = [row for row in devices if row["census_id"] is not None]
    scans.sort(key=lambda scan: (not scan["rows"], not scan["is_fatal"]))
    if scans and not rows:
        inquiry.note("Nothing that matches was live at the heap scan. `top allocations` looks at the peak itself.")
    sections = describe.each_device(
        inquiry, scans, lambda scan: _section(inquiry, scan), _signature, lambda scan: [scan["census_bytes"]]
    )
    legend = [f"Via {via}: {meaning}." for via, meaning in _MEANINGS.items() if any(row["via"] == via for row in rows)]
    legend += heap_scans.of_notebooks([row["path"] or "" for row in rows])
    return [*sections, Section("", lines=legend)] if legend else sections


def _signature(scan: Row) -> object:
    main = {row["path"] for row in scan["rows"] if row["bytes"] > scan["rows"][0]["bytes"] / 4}
    return scan["device"][:4], scan["reason"], scan["is_fatal"], scan["complete"], frozenset(main)


def _section(inquiry: Inquiry, scan: Row) -> Section:
    rows, total = scan["rows"], scan["census_bytes"]
    cells = layout.columns("bytes", {"share": lambda row: layout.share(row["bytes"], total)}, "blocks")
    if inquiry.group_by == "block":
        cells["each"] = lambda row: "" if row["is_rest"] else format_size(row["bytes"] / max(row["blocks"], 1))
    cells["kept by"] = lambda row: "(the rest)" if row["is_rest"] else heap_scans.keeper(row)
    title = f"{scan['device']} of {words.whose([scan])}: {format_size(total)} in tensors"
    section = layout.table(title, rows, cells | {"via": _via, "allocated at": layout.line}, len(rows))
    section.lines.append(_which(scan))
    if rows and (selected := sum(row["bytes"] for row in rows)) < total:
        section.lines.append(f"The filters select {format_size(selected)} ({layout.share(selected, total)}).")
    if rows and inquiry.group_by == "block":
        section.lines.append("For blocks with the same variable and call site, only the average size is known.")
        section.lines += _larger_block(inquiry, scan, rows[0]["bytes"] / max(rows[0]["blocks"], 1))
    if not scan["complete"]:
        section.lines.append(heap_scans.INCOMPLETE)
    return section


def _larger_block(inquiry: Inquiry, scan: Row, largest_here: float) -> list[str]:
    """The biggest tensor of all is often freed too soon for a heap scan to see it."""
    for row in inquiry.rows("details/site_totals", **scope.only(scan)):
        site = row | row["largest"]
        if site["largest_bytes"] > 1.05 * largest_here:
            origin = " at ".join(filter(None, [site["op"], layout.where(site)])) or "before the recording"
            size, why = format_size(site["largest_bytes"]), _WHY_FREED.get(site["category"], "")
            return [f"The largest block of the run, {size} from {origin}, was not live then.{why}"]
    return []


def _which(scan: Row) -> str:
    """Which heap scan this is, why it was taken, and how it differs from what was asked for."""
    choice, scans, peak = scan["choice"], count(scan["censuses"], "heap scan"), scan["peak_allocated_bytes"]
    is_the_failure = scan["reason"] == "oom" and (choice == "failure" or (choice == "usual" and scan["is_fatal"]))
    if scan["censuses"] == 1:
        which = "the only heap scan"
    elif choice == "variable":
        which = f"the one of {scans} in which the variable held the most"
    elif is_the_failure:
        which = f"one of {scans}"
    else:
        which = f"the {'largest' if choice in ('usual', 'peak') else 'last'} of {scans}"
    text = f"This is {which}, taken {heap_scans.occasion(scan)}."
    if choice == "failure" and not is_the_failure:
        return f"No heap scan was taken at a failed allocation here. {text}"
    if choice == "end" and scan["reason"] != "exit":
        return f"No heap scan was taken at exit. {text}"
    if choice in ("usual", "peak") and peak and scan["census_bytes"] < _NEAR_PEAK * peak:
        return f"{text} The peak was higher: {format_size(peak)}."
    return text


def _via(row: layout.Row) -> str:
    if row["via"] == "view" and row["shown_bytes"] is not None:
        return f"view, shows {layout.share(row['shown_bytes'], row['bytes'])}"
    return str(row["via"] or "")


def _why_no_scan(process: Process) -> str:
    if "censuses" in process.files:
        return "no heap scan found anything live there. Call torch_memtrace.census() where the memory is held"
    if process.text("mode") != "native":
        return "an imported trace has no heap scan, and neither has one recorded in fallback mode"
    if process.exit_state in ("running", "killed"):
        return "there is no heap scan so far. Call torch_memtrace.census() to take one before the end"
    return "there is no heap scan. The trace is from an older memtrace, or TORCH_MEMTRACE_KEEPERS=0 was set"
