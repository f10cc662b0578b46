"""Memory over time or steps, drawn for each process and device."""

from collections import defaultdict

from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import chart, layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_duration, format_size

_INTERVALS = 3 * chart.WIDTH
_MOST_CHARTS = 4


def answer(inquiry: Inquiry) -> list[Section]:
    by_step = inquiry.group_by == "step"
    rows = inquiry.answer_with("timeline", by_step=by_step, intervals=_INTERVALS)
    if not rows:
        inquiry.note("Nothing was allocated or freed there and then." + " The trace may have no steps." * by_step)
        return []
    series = defaultdict(list)
    for row in rows:
        series[row["process_id"], row["device"]].append(row)
    groups = layout.alike(
        list(series.values()),
        lambda points: points[0]["device"][:4],
        lambda points: (_peak(points)["allocated_bytes"], points[-1]["end_bytes"]),
    )
    groups.sort(key=lambda group: -_peak(group[0])["allocated_bytes"])
    highest = _peak(groups[0][0])["allocated_bytes"]
    drawn = [group for group in groups[:_MOST_CHARTS] if _peak(group[0])["allocated_bytes"] >= highest / 1000]
    if rest := [points[0] for group in groups[len(drawn) :] for points in group]:
        inquiry.note(f"Not drawn, and lower: some devices of {layout.whose(rest)}. Name a rank or a device to see one.")
    if "cpu" in inquiry.parameters["places"]:
        inquiry.note('On the CPU this counts tensors only. Ask "host memory" for a whole process.')
    first, last = min(rows, key=lambda row: row["position"]), max(rows, key=lambda row: row["position"])
    return [_section(group, first, last, by_step) for group in drawn]


def _peak(points: list[Row]) -> Row:
    return max(points, key=lambda point: point["allocated_bytes"])


def _section(group: list[list[Row]], first: Row, last: Row, by_step: bool) -> Section:
    points, peak = group[0], _peak(group[0])
    allocated, reserved = _columns(points, first["position"], last["position"])
    ends = [_label(row, first, by_step) for row in (first, last)]
    section = Section(f"{peak['device']} of {layout.whose([peak])}", chart=chart.draw(allocated, reserved, *ends))
    key = f"█ allocated, {chart.RESERVED} reserved. " if any(reserved) else ""
    section.lines.append(
        f"{key}Highest: {format_size(peak['allocated_bytes'])} at {_label(peak, first, by_step)}. "
        f"At the right edge: {format_size(points[-1]['end_bytes'])}."
    )
    if len(group) > 1:
        section.lines.append(f"The same peak and end, within 5%: {layout.whose([other[0] for other in group[1:]])}.")
    return section


def _columns(points: list[Row], first: int, last: int) -> tuple[list[int], list[int]]:
    """Each column's highest point, so that no spike falls between two. Few positions are stretched."""
    positions = last - first + 1
    width = min(positions, chart.WIDTH)
    by_column = defaultdict(list)
    for point in points:
        by_column[(point["position"] - first) * width // positions].append(point)
    allocated, reserved = [], []
    level = held = 0
    for column in range(width):
        inside = by_column[column]
        held = max((point["reserved_bytes"] or 0 for point in inside), default=held)
        allocated += [max((point["allocated_bytes"] for point in inside), default=level)] * (chart.WIDTH // width)
        reserved += [held] * (chart.WIDTH // width)
        level = inside[-1]["end_bytes"] or 0 if inside else level
    return allocated, reserved


def _label(row: Row, first: Row, by_step: bool) -> str:
    step = "" if row["step"] is None else f"step {row['step']}"
    if by_step:
        return step
    if row["ts_ns"] is None or first["ts_ns"] is None:
        return step or f"{100 * row['position'] // _INTERVALS}% of the events"
    elapsed = row["ts_ns"] - first["ts_ns"]
    return (format_duration(elapsed) if elapsed > 0 else "0 s") + (f" ({step})" if step else "")
