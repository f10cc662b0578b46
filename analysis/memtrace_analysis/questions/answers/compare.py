"""Two ranks, devices, steps, phases or regions side by side."""

from memtrace_analysis.questions.answers import peak, selections, sides
from memtrace_analysis.questions.answers.holdings import KEYS, differences, outside_tensors
from memtrace_analysis.questions.answers.sides import Side
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_ranks, format_size

_MOST_SITES = 5


def answer(inquiry: Inquiry) -> list[Section]:
    kind = sides.axis(inquiry)
    if kind in selections.KINDS:
        return selections.answer(inquiry, kind)
    a, b, every = sides.choose(inquiry, kind)
    gpus = {gpu["gpu_id"]: gpu for gpu in inquiry.rows("details/outside")}
    regions = [_region(inquiry, side) for side in (a, b) if kind == "region"]
    if inquiry.parameters["spans"] != "whole":
        peak.look_at_peaks(inquiry, [a.peak, b.peak])
    elif kind == "rank":
        inquiry.parameters["gpu_moment"] = "peak"
    moments = inquiry.rows("details/moment_ids")
    # A phase or region says when to look. All that is live then is compared, wherever it was made.
    inquiry.parameters |= {"phase": None, "region": None, "a": a.label, "b": b.label}
    inquiry.parameters |= {"a_moments": _moments(a, moments), "b_moments": _moments(b, moments)}
    rows = inquiry.answer_with("compare", keys=KEYS[inquiry.group_by])
    gap = f"{format_size(abs(a.bytes - b.bytes))} {'above' if a.bytes > b.bytes else 'below'}"
    title = (
        f"The peak of {a.label} is {format_size(a.bytes)}, {'the same as' if a.bytes == b.bytes else gap} "
        f"that of {b.label}"
    )
    sections = [differences(title, rows, a.label, b.label)]
    sections[0].lines += regions
    if kind in ("rank", "device"):
        on_gpus = [side for side in (a, b) if side.peak["gpu_id"] in gpus]
        sections[0].lines += (
            outside_tensors(
                gpus[side.peak["gpu_id"]],
                True,
                f" on the GPU of {side.label}" if kind == "rank" else f" on {side.label}",
            )
            for side in on_gpus
        )
    if inquiry.group_by != "site":
        by_site = inquiry.rows(
            "compare", keys=[*(key for key in KEYS["site"] if key != "module"), "pattern"], limit=_MOST_SITES
        )
        if changed := [row for row in by_site if row["difference_bytes"]]:
            sections.append(differences("The sites that differ most", changed, a.label, b.label))
    return sections + ([_overview(every, kind)] if len(every) > 2 else [])


def _moments(side: Side, moments: list[Row]) -> list[int]:
    row = side.peak
    if "process_id" not in row:
        return [moment["moment_id"] for moment in moments if moment["gpu_id"] == row["gpu_id"]]
    own = [
        moment for moment in moments if (moment["process_id"], moment["device"]) == (row["process_id"], row["device"])
    ]
    return [
        moment["moment_id"]
        for moment in own
        if len(own) == 1 or (moment["seq"], moment["ts_ns"]) == (row["peak_seq"], row["peak_ns"])
    ][:1]


def _region(inquiry: Inquiry, side: Side) -> str:
    (stats,) = inquiry.rows("details/region_stats", region=[side.label], process_ids=[side.peak["process_id"]])
    graphs = "records graphs for autograd" if stats["builds_graph"] else "records no graph for autograd"
    left = f"{format_size(stats['live_bytes'])} in {count(stats['live_blocks'], 'block')}"
    return f"'{side.label}' {graphs}; of what it allocated, {left} is live at the end."


def _overview(every: list[Side], kind: str) -> Section:
    groups = [[side] for side in every]
    if len(every) > 2 * layout.FEW:
        groups = layout.alike(every, lambda _: None, lambda side: [side.bytes])
    rows = [{"name": _names(group, kind), "bytes": group[0].bytes} for group in groups]
    return layout.table(f"The peak of each {kind}", rows, {kind: "name", "peak": "bytes"}, most=12)


def _names(group: list[Side], kind: str) -> str:
    if kind in ("rank", "step"):
        listed = format_ranks(side.peak[kind] for side in group)
        return listed if len(listed) <= 40 else f"{listed[:30].rpartition(',')[0]}, … ({len(group):,})"
    return group[0].label + (f" and {len(group) - 1:,} more" if len(group) > 1 else "")
