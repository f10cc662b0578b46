"""Two ranks, devices, steps, phases or regions at their own peaks, or two modules, ops or dtypes at one time."""

from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.questions import scope, when
from memtrace_analysis.questions.answers import describe, groupings, hints, peak, sides
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_ranks, format_size

_MAX_SITES = 5
_SELECTIONS = ("module", "op", "dtype")


def answer(inquiry: Inquiry) -> list[Section]:
    kind = sides.axis(inquiry)
    inquiry.parameters |= {f"{side}_{name}": None for side in "ab" for name in ("moments", *_SELECTIONS)}
    return _compare_selections(inquiry, kind) if kind in _SELECTIONS else _compare_peaks(inquiry, kind)


def _differences(inquiry: Inquiry, title: str, rows: list[Row] | None = None) -> Section:
    """A table of `rows`, which by default are the answer's."""
    rows = rows or inquiry.answer_with("compare", keys=groupings.keys(inquiry.group_by))
    sizes: layout.Cells = {inquiry.parameters["a"]: "a_bytes", inquiry.parameters["b"]: "b_bytes"}
    difference: layout.Cells = {"difference": lambda row: layout.signed(row["difference_bytes"])}
    phase: layout.Cells = {"phase": lambda row: "" if row["category"] else row["phase"] or ""}
    cells = layout.columns(difference, sizes, "op", "module", "category", "line", phase)
    return layout.table(title, rows, cells | sizes, most=12)  # a side can have the name of another column


def _compare_peaks(inquiry: Inquiry, kind: str) -> list[Section]:
    a, b, every = sides.choose(inquiry, kind)
    gpus = {gpu["gpu_id"]: gpu for gpu in inquiry.rows("details/gpu_peaks")}
    lines = [_region(inquiry, side) for side in (a, b) if kind == "region"]
    for side in (a, b):
        if kind in ("rank", "device") and side["gpu_id"] in gpus:
            where = f" on the GPU of {side['label']}" if kind == "rank" else f" on {side['label']}"
            lines.append(describe.outside_tensors(gpus[side["gpu_id"]], where))
    if inquiry.parameters["spans"] != "whole":
        peak.look_at_peaks(inquiry, [a, b])
    elif kind == "rank":
        inquiry.parameters["gpu_moment"] = "peak"
    moments = inquiry.rows("details/moment_ids")
    # A phase or region says when to look. All that is live then is compared, wherever it was allocated.
    inquiry.parameters |= {"phase": None, "region": None, "a": a["label"], "b": b["label"]}
    inquiry.parameters |= {"a_moments": _moment_ids(a, moments), "b_moments": _moment_ids(b, moments)}
    gap = sides.size(a) - sides.size(b)
    relation = f"{format_size(abs(gap))} {'above' if gap > 0 else 'below'}" if gap else "the same as"
    title = f"The peak of {a['label']} is {format_size(sides.size(a))}, {relation} that of {b['label']}"
    sections = [_differences(inquiry, title)]
    sections[0].lines += lines
    if inquiry.group_by != "site":
        keys = ["module_pattern" if key == "module" else key for key in groupings.keys("site")]
        if changed := [row for row in inquiry.rows("compare", keys=keys, limit=_MAX_SITES) if row["difference_bytes"]]:
            sections.append(_differences(inquiry, "The call sites that differ most", changed))
    return [*sections, _overview(every, kind)] if len(every) > 2 else sections


def _moment_ids(side: Row, moments: list[Row]) -> list[int]:
    if "process_id" not in side:
        return [moment["moment_id"] for moment in moments if moment["gpu_id"] == side["gpu_id"]]
    own = [moment for moment in moments if layout.device_of(moment) == layout.device_of(side)]
    at_peak = [moment for moment in own if (moment["seq"], moment["ts_ns"]) == (side["peak_seq"], side["peak_ns"])]
    return [moment["moment_id"] for moment in (own if len(own) == 1 else at_peak[:1])]


def _region(inquiry: Inquiry, side: Row) -> str:
    (stats,) = inquiry.rows("details/region_stats", region=[side["label"]], process_ids=[side["process_id"]])
    graphs = "records graphs for autograd" if stats["builds_graph"] else "records no graph for autograd"
    left = f"{format_size(stats['live_bytes'])} in {count(stats['live_blocks'], 'block')}"
    return f"'{side['label']}' {graphs}; of what it allocated, {left} is live at the end."


def _overview(every: list[Row], kind: str) -> Section:
    groups = [[side] for side in every]
    if len(every) > 2 * layout.FEW:
        groups = layout.alike(every, lambda _: None, lambda side: [sides.size(side)])
    rows = [{"name": _names(group, kind), "peak_bytes": sides.size(group[0])} for group in groups]
    return layout.table(f"The peak of each {kind}", rows, layout.columns({kind: "name"}, "peak_bytes"), most=12)


def _names(group: list[Row], kind: str) -> str:
    if kind in ("rank", "step"):
        listed = format_ranks(side[kind] for side in group)
        return listed if len(listed) <= 40 else f"{listed[:30].rpartition(',')[0]}, … ({len(group):,})"
    return f"{group[0]['label']} and {len(group) - 1:,} more" if len(group) > 1 else str(group[0]["label"])


def _compare_selections(inquiry: Inquiry, kind: str) -> list[Section]:
    selections = _selections(inquiry.parameters[kind] or [], kind)
    at = when.look(inquiry)
    totals = scope.selected(inquiry, inquiry.rows("details/totals"))
    if not totals:
        raise MemtraceError("There is nothing to compare: nothing was allocated on that device at that time.")
    device = max(totals, key=lambda row: (row["selected_bytes"], row["allocated_bytes"] or 0))
    if sum(bool(row["selected_bytes"]) for row in totals) > 1:
        inquiry.note("This is where they hold the most. Name a rank or a device for another.")
    a, b, *others = selections
    inquiry.parameters |= scope.only(device) | {"a": a, "b": b, f"a_{kind}": selections[a], f"b_{kind}": selections[b]}
    held = {side: sum(describe.by_category(inquiry, **{kind: names}).values()) for side, names in selections.items()}
    inquiry.notes += [f"Nothing of {side} is live then. Ask about it alone." for side, size in held.items() if not size]
    larger, smaller = (a, b) if held[a] >= held[b] else (b, a)
    high, low, total = held[larger], held[smaller], device["allocated_bytes"]
    section = _differences(inquiry, f"{larger} holds {format_size(high)} and {smaller} {format_size(low)}")
    ratio = f"{larger} takes {describe.times(high, low)} {smaller}. " if low else ""
    section.lines.append(
        f"{ratio}They are {layout.share(high, total)} and {layout.share(low, total)} of the {format_size(total)} on "
        f"{device['device']} of {words.whose([device])} {at}."
    )
    if not others and (both := high + low - device["selected_bytes"]) > 0:
        section.lines.append(f"{format_size(both)} belongs to both.")
    peaks = [hints.own_peaks(inquiry, [device["process_id"]], **{kind: selections[side]}) for side in (a, b)]
    if all(layout.device_of(device) in each for each in peaks):
        most = [format_size(each[layout.device_of(device)]) for each in peaks]
        section.lines.append(f"At their own highest points, {a} held {most[0]} and {b} {most[1]}.")
    every = [{kind: side, "bytes": size} for side, size in held.items()]
    overview = layout.table(f"What each {kind} holds", every, layout.columns(kind, "bytes"))
    return [overview, section] if others else [section]


def _selections(named: list[str], kind: str) -> dict[str, Any]:
    """Each side's value of the filter `kind`.

    In "attention and the MLP of layer 3" the layer narrows both sides, and in "the MLP of layers 0 and 3" the MLP does.
    """
    layers = [name for name in dict.fromkeys(named) if kind == "module" and name.startswith("layer ")]
    others = [name for name in dict.fromkeys(named) if name not in layers]
    compared, narrowing = (others, layers) if len(others) > 1 else (layers, others)
    if len(compared) < 2:
        raise MemtraceError(f"There is nothing to compare. Name two, as in --between {kind} --{kind} A,B.")
    return {side: [side, *narrowing] for side in compared}
