"""Which names in the code keep each device's memory alive."""

from collections import defaultdict

from memtrace_analysis.questions.filters import LARGEST
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.result import Row
from memtrace_analysis.text import censuses, layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_USUAL_LIMIT = 15
_NEAR_PEAK = 0.9
_FATES = {
    "activation": " It is an activation, which autograd's graph keeps until the backward pass.",
    "temporary": " It is a temporary, to which only the running op or its caller refers.",
}
_MEANINGS = {
    "view": "a view keeps the whole storage that it looks into",
    "graph": "an autograd graph keeps what it saved for backward",
    "traceback": "an exception keeps the variables of the frames that it left",
    "cycle": "garbage in a reference cycle waits for gc.collect()",
    "native": "no variable was found for it; C++ code may hold it, as with a library's workspace or a running op",
}


def answer(inquiry: Inquiry) -> list[Section]:
    filters = inquiry.filters
    inquiry.parameters |= {
        "choice": filters.get("at", "usual"),
        "most": filters.get("limit", LARGEST if "min_bytes" in filters else _USUAL_LIMIT),
        "by_block": inquiry.group_by == "block",
    }
    rows = defaultdict(list)
    for row in inquiry.answer_with("keepers"):
        rows[row["process_id"], row["device"]].append(row)
    places = [row | {"rows": rows[row["process_id"], row["device"]]} for row in inquiry.rows("details/censuses")]
    _note_missing(inquiry, [place for place in places if place["census_id"] is None])
    places = [place for place in places if place["census_id"] is not None]
    groups = layout.alike(places, _signature, lambda place: [place["census_bytes"]])
    groups.sort(key=lambda group: (not group[0]["rows"], not group[0]["is_fatal"]))
    if rest := [place for group in groups[layout.MOST_SECTIONS :] for place in group]:
        inquiry.note(f"The tables leave out devices of {layout.whose(rest)}. Name a rank to see it.")
    if places and not len(inquiry.result):
        inquiry.note("Nothing that matches was live at the census. `top allocations` looks at the peak itself.")
    shown = {row["via"] for group in groups[: layout.MOST_SECTIONS] for row in group[0]["rows"]}
    legend = [f"Via {via}: {meaning}." for via, meaning in _MEANINGS.items() if via in shown]
    paths = [row["path"] or "" for group in groups[: layout.MOST_SECTIONS] for row in group[0]["rows"]]
    legend += censuses.of_notebooks(paths)
    sections = [_section(inquiry, group) for group in groups[: layout.MOST_SECTIONS]]
    return sections + [Section("", lines=legend)] * bool(legend)


def _signature(place: Row) -> object:
    main = {row["path"] for row in place["rows"] if row["bytes"] > place["rows"][0]["bytes"] / 4}
    return place["device"][:4], place["reason"], place["is_fatal"], place["complete"], frozenset(main)


def _section(inquiry: Inquiry, group: list[Row]) -> Section:
    place = group[0]
    rows, total = place["rows"], place["census_bytes"]
    cells: layout.Cells = {"size": "bytes", "share": lambda row: layout.share(row["bytes"], total), "blocks": "blocks"}
    if inquiry.group_by == "block":
        cells["each"] = lambda row: "" if row["is_rest"] else format_size(row["bytes"] / max(row["blocks"], 1))
    cells |= {
        "kept by": lambda row: "(the rest)" if row["is_rest"] else censuses.keeper(row),
        "via": _via,
        "made at": _made_at,
    }
    title = f"{place['device']} of {layout.whose([place])}: {format_size(total)} in tensors"
    section = layout.table(title, rows, cells, len(rows))
    section.lines.append(_which(place))
    if rows and (selected := sum(row["bytes"] for row in rows)) < total:
        section.lines.append(f"The filters select {format_size(selected)} ({layout.share(selected, total)}).")
    if rows and inquiry.group_by == "block":
        section.lines.append("Blocks that share a keeper and a site are known only by their average size.")
    if rows and inquiry.group_by == "block":
        section.lines += _larger_block(inquiry, place, rows[0]["bytes"] / max(rows[0]["blocks"], 1))
    if not place["complete"]:
        section.lines.append(censuses.INCOMPLETE)
    if group[1:]:
        section.lines.append(
            f"Alike, within 5%: {layout.devices({'members': group[1:], 'device': None})} of {layout.whose(group[1:])}."
        )
    return section


def _larger_block(inquiry: Inquiry, place: Row, largest_here: float) -> list[str]:
    """The biggest tensor of all is often too brief for a census to see."""
    for site in inquiry.rows("details/largest_block", process=place["process_id"], device=place["device"]):
        if site["largest_bytes"] > 1.05 * largest_here:
            made = " at ".join(filter(None, [site["op"], layout.where(site)])) or "before the recording"
            fate = _FATES.get(site["category"], "")
            size = format_size(site["largest_bytes"])
            return [f"The largest block of the run, {size} from {made}, was not live then.{fate}"]
    return []


def _which(census: Row) -> str:
    """Which census this is, why it was taken, and how it falls short of what was asked for."""
    choice, number, peak = census["choice"], census["censuses"], census["peak_allocated_bytes"]
    is_the_failure = census["reason"] == "oom" and (choice == "failure" or (choice == "usual" and census["is_fatal"]))
    if number == 1 or is_the_failure:
        which = "the only census" if number == 1 else f"one of {count(number, 'census')}"
    else:
        which = f"the {'fullest' if choice in ('usual', 'peak') else 'last'} of {count(number, 'census')}"
    text = f"This is {which}, taken {censuses.occasion(census)}."
    if choice == "failure" and not is_the_failure:
        return f"No census was taken at a failed allocation here. {text}"
    if choice == "end" and census["reason"] != "exit":
        return f"No census was taken at exit. {text}"
    if choice in ("usual", "peak") and peak and census["census_bytes"] < _NEAR_PEAK * peak:
        return f"{text} The peak was higher: {format_size(peak)}."
    return text


def _via(row: layout.Row) -> str:
    if row["via"] == "view" and row["shown_bytes"] is not None:
        return f"view, shows {layout.share(row['shown_bytes'], row['bytes'])}"
    return str(row["via"] or "")


def _made_at(row: layout.Row) -> str:
    line = layout.where(row)
    return f"{line} +{row['lines'] - 1:,}" if line and row["lines"] > 1 else line


def _note_missing(inquiry: Inquiry, places: list[Row]) -> None:
    by_cause = defaultdict(list)
    for place in places:
        by_cause[_cause(inquiry.database.run.processes[place["process_id"]])].append(place)
    for cause, members in by_cause.items():
        devices = layout.devices({"members": members, "device": None})
        inquiry.note(f"The keepers on {devices} of {layout.whose(members)} are unknown: {cause}.")


def _cause(process: Process) -> str:
    if "censuses" in process.files:
        return "no census found anything live there. Call torch_memtrace.census() where the memory is held"
    if process.text("mode") != "native":
        return "an imported trace has no census, and neither has one recorded in fallback mode"
    if process.exit_state in ("running", "killed"):
        return "there is no census so far. Call torch_memtrace.census() to take one before the end"
    return "there is no census. The trace is from an older memtrace, or TORCH_MEMTRACE_KEEPERS=0 was set"
