"""Who holds each device's memory, at its peak or at another instant."""

from collections import defaultdict
from dataclasses import dataclass, field

from memtrace_analysis.questions import instants
from memtrace_analysis.questions.answers import hints, holdings
from memtrace_analysis.questions.answers.holdings import KEYS, gpu_name, outside_tensors
from memtrace_analysis.questions.catalog import SELECTIONS
from memtrace_analysis.questions.filters import LARGEST
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_USUAL_LIMIT = 20
_MOST_SCANNED = 8  # processes whose events are read to find when a selection peaked
_MOST_LAYERS = 200
_FEW_BY_NATURE = ("category", "phase", "dtype", "layer")
_APART = ("op", "module", "category", "file", "line", "phase", "library_file", "library_line", "module_class", "dtype")


@dataclass
class _Place:
    """A GPU with every process on it, or one process's part of a device."""

    totals: list[Row] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    gpu: Row | None = None

    def total(self, column: str = "allocated_bytes") -> int:
        return sum(row[column] or 0 for row in self.totals)


def answer(inquiry: Inquiry) -> list[Section]:
    filters = inquiry.filters
    is_bounded = "min_bytes" in filters or inquiry.group_by in _FEW_BY_NATURE
    usual = holdings.PATTERN_ROWS if inquiry.group_by == "pattern" else _USUAL_LIMIT
    inquiry.parameters |= {
        "keys": KEYS.get(inquiry.group_by, KEYS["site"]),
        "usual": usual,
        "most": filters.get("limit", LARGEST if is_bounded else usual),
        "per_rank": inquiry.group_by == "rank",
        "per_cpu_rank": "limit" not in filters,
    }
    gpus = {row["gpu_id"]: row for row in inquiry.rows("details/outside")}
    is_selection = not SELECTIONS.isdisjoint(filters)
    lifetimes = inquiry.rows("details/lifetime") if is_selection else []
    when = instants.look(inquiry)
    totals = inquiry.rows("details/totals")
    is_joint = True
    is_empty = inquiry.moment == "gpu_peak" and not any(row["selected_bytes"] for row in totals)
    if is_empty and _look_at_own_peaks(inquiry, lifetimes if is_selection else inquiry.rows("details/lifetime")):
        when, is_joint, totals = "when the selection held the most", False, inquiry.rows("details/totals")
    rows = inquiry.answer_with("patterns" if inquiry.group_by == "pattern" else "top_allocations")
    places = _places(inquiry, totals, rows, gpus, is_joint)
    groups = layout.alike(places, _signature, lambda place: (place.total(), (place.gpu or {}).get("context_bytes")))
    groups.sort(key=lambda group: (not group[0].rows, -group[0].total()))
    sections = [_section(inquiry, group, when, is_joint) for group in groups[: layout.MOST_SECTIONS]]
    if rest := [row for group in groups[layout.MOST_SECTIONS :] for place in group for row in place.totals]:
        inquiry.note(
            f"The tables leave out the devices of {layout.whose(rest)}, which hold less. Name a rank to see it."
        )
    if not rows:
        hints.nothing_live(inquiry, when, lifetimes)
    hints.unknown_forms(inquiry)
    fullest = max(totals, key=lambda row: row["selected_bytes"], default=None)
    return [
        *sections,
        *hints.forms(inquiry),
        *hints.lifetime(inquiry, lifetimes, is_joint),
        *hints.categories(inquiry, fullest),
    ]


def _look_at_own_peaks(inquiry: Inquiry, lifetimes: list[Row]) -> bool:
    """A line's temporaries, the gradients or a stray rank's tensors can all be gone by the device's peak."""
    if "born_min_step" in inquiry.filters or "born_max_step" in inquiry.filters:
        return False
    owners = list(dict.fromkeys(row["process_id"] for row in lifetimes))
    if not owners or not inquiry.rows("details/own_peaks", process_ids=owners[:_MOST_SCANNED]):
        return False
    inquiry.look_at("details/own_peaks", process_ids=owners[:_MOST_SCANNED])
    only = f" in the {_MOST_SCANNED} processes that allocated the most" if len(owners) > _MOST_SCANNED else ""
    inquiry.note(f"Nothing that was selected is live at the peak, so this is when the selection held the most{only}.")
    return True


def _places(inquiry: Inquiry, totals: list[Row], rows: list[Row], gpus: dict[int, Row], joint: bool) -> list[_Place]:
    def key(row: Row) -> object:
        return row["gpu_id"] if joint and row["gpu_id"] is not None else (row["process_id"], row["device"])

    places: dict[object, _Place] = defaultdict(_Place)
    selected = inquiry.parameters["process_ids"]
    for row in totals:
        if row["gpu_id"] is not None or (
            row["allocated_bytes"] and (selected is None or row["process_id"] in selected)
        ):
            places[key(row)].totals.append(row)
            places[key(row)].gpu = gpus.get(row["gpu_id"])
    for row in rows:
        places[key(row)].rows.append(row)
    if inquiry.moment == "gpu_peak":
        for gpu_id, gpu in gpus.items():  # one that holds only contexts
            places[gpu_id].gpu = gpu
    return [place for place in places.values() if place.rows or place.gpu]


def _signature(place: _Place) -> object:
    largest = place.rows[0]["bytes"] if place.rows else 0
    main = {(row["op"], row["file"], row["line"], row["category"]) for row in place.rows if row["bytes"] > largest / 4}
    return place.gpu is None, len(place.totals), len({row["process_id"] for row in place.rows}), frozenset(main)


def _section(inquiry: Inquiry, group: list[_Place], when: str, is_joint: bool) -> Section:
    place = group[0]
    total, selected = place.total(), place.total("selected_bytes")
    most = max(_MOST_LAYERS if inquiry.group_by == "layer" else layout.MOST_ROWS, inquiry.filters.get("limit", 0) + 1)
    rows = layout.merged(place.rows, _APART, ("bytes",))
    cells = holdings.cells(inquiry.group_by, place.rows, total, is_shared=len(place.totals) > 1)
    section = layout.table(_title(place, when, is_joint), rows, cells, most)
    if inquiry.group_by in ("site", "block") and any(row["op"] is None and row["file"] is None for row in place.rows):
        section.lines.append("A row without an op or a line is older than the recording, or had no Python stack.")
    listed = sum(row["bytes"] for row in place.rows if not row.get("is_rest"))
    if inquiry.group_by == "pattern":
        section.lines += holdings.legend(place.rows)
    elif place.rows:
        more = f" of the {format_size(selected)} that the filters select" if listed < selected < total else ""
        section.lines.append(f"The rows cover {format_size(listed)} ({layout.share(listed, total)}){more}.")
        if inquiry.group_by in ("site", "module") and listed < selected / 2 and "limit" not in inquiry.filters:
            section.lines.append("Grouping by `pattern` adds repeated layers together.")
    if 0 < selected < total and inquiry.group_by != "category":
        section.lines += hints.split_by_category(inquiry, place.totals)
    if len(holders := [row for row in place.totals if row["allocated_bytes"]]) > 1:
        merged = layout.merged(holders, (), ("allocated_bytes",), always=True)
        parts = [
            f"{layout.whose(row['members'])} {format_size(row['allocated_bytes'])}{' each' * (len(row['members']) > 1)}"
            for row in merged[:8]
        ]
        section.lines.append(f"Held by: {', '.join(parts)}.")
    section.lines += hints.cache(inquiry, place.totals)
    if place.gpu:
        section.lines.append(outside_tensors(place.gpu, at_peak=inquiry.moment == "gpu_peak"))
    if not all(row["exact"] for row in place.totals):
        section.lines.append("Events are missing around this instant, so the holders are not exact.")
    if others := [row for other in group[1:] for row in other.totals]:
        devices = count(len(group) - 1, "more GPU" if place.gpu else "more process")
        section.lines.append(f"Alike, within 5%: {devices}, of {layout.whose(others)}.")
    return section


def _title(place: _Place, when: str, is_joint: bool) -> str:
    name = gpu_name(place.gpu, place.totals) if place.gpu else place.totals[0]["device"]
    if place.gpu and not is_joint:
        name += f", {layout.whose(place.totals)} alone"
    elif len(place.totals) == 1:
        name += f"{',' if place.gpu else ' of'} {layout.whose(place.totals)}"
    total, selected = place.total(), place.total("selected_bytes")
    blocks = count(place.total("selected_blocks"), "block")
    if selected >= total:
        return f"{name}: {format_size(total)} in tensors {when}" + f" ({blocks})" * bool(total)
    share = f" ({layout.share(selected, total)}, {blocks})" * bool(selected)
    return f"{name}: the filters select {format_size(selected)}{share} of the {format_size(total)} in tensors {when}"
