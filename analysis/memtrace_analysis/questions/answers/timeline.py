"""Memory over time or steps, drawn for each process and device."""

from memtrace_analysis.questions import when
from memtrace_analysis.questions.answers import describe
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import chart, layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_size

_INTERVALS = 3 * chart.WIDTH
_MAX_CHARTS = 4


def answer(inquiry: Inquiry) -> list[Section]:
    by_step = inquiry.group_by == "step"
    if not (rows := inquiry.answer_with("timeline", by_step=by_step, intervals=_INTERVALS)):
        hint = " The trace may have no steps." if by_step else ""
        inquiry.note(f"Nothing was allocated or freed on that device in that time range.{hint}")
        return []
    if "cpu" in inquiry.parameters["device_keys"]:
        inquiry.note('On the CPU this counts tensors only. Ask "host memory" for a whole process.')
    first, last = min(rows, key=lambda row: row["position"]), max(rows, key=lambda row: row["position"])
    (extent,) = inquiry.rows("scope/times")
    devices = [_peak(device["rows"]) | {"rows": device["rows"]} for device in layout.by_device(rows)]
    devices.sort(key=lambda peak: -peak["allocated_bytes"])
    return describe.each_device(
        inquiry,
        devices,
        lambda peak: _section(peak, first, last, by_step, extent["start_ns"]),
        lambda peak: peak["device"][:4],
        lambda peak: (peak["allocated_bytes"], peak["rows"][-1]["end_bytes"]),
        min(sum(peak["allocated_bytes"] >= devices[0]["allocated_bytes"] / 1000 for peak in devices), _MAX_CHARTS),
    )


def _peak(points: list[Row]) -> Row:
    return max(points, key=lambda point: point["allocated_bytes"])


def _section(peak: Row, first: Row, last: Row, by_step: bool, origin_ns: int | None) -> Section:
    points = peak["rows"]
    allocated, reserved = _columns(points, first["position"], last["position"])
    ends = [_label(row, origin_ns, by_step) for row in (first, last)]
    section = Section(f"{peak['device']} of {words.whose([peak])}", chart=chart.draw(allocated, reserved, *ends))
    key = f"█ allocated, {chart.RESERVED} reserved. " if any(reserved) else ""
    section.lines.append(
        f"{key}Highest: {format_size(peak['allocated_bytes'])} at {_label(peak, origin_ns, by_step)}. "
        f"At the right edge: {format_size(points[-1]['end_bytes'])}."
    )
    return section


def _columns(points: list[Row], first: int, last: int) -> tuple[list[int], list[int]]:
    """Each column's highest point, so that no spike falls between two. A position can get several columns."""
    positions = last - first + 1
    width = min(positions, chart.WIDTH)
    by_column = layout.grouped(points, lambda point: (point["position"] - first) * width // positions)
    allocated, reserved = [], []
    level = held = 0
    for column in range(width):
        inside = by_column[column]
        held = max((point["reserved_bytes"] or 0 for point in inside), default=held)
        allocated += [max((point["allocated_bytes"] for point in inside), default=level)] * (chart.WIDTH // width)
        reserved += [held] * (chart.WIDTH // width)
        level = (inside[-1]["end_bytes"] or 0) if inside else level
    return allocated, reserved


def _label(row: Row, origin_ns: int | None, by_step: bool) -> str:
    step = "" if row["step"] is None else f"step {row['step']}"
    if by_step:
        return step
    if row["ts_ns"] is None or origin_ns is None:
        return step or f"{100 * row['position'] // _INTERVALS}% of the events"
    return when.clock(row["ts_ns"] - origin_ns) + (f" ({step})" if step else "")
