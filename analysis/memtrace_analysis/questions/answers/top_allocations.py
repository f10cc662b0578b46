"""What is live on each device, at its peak or at another point in time."""

from memtrace_analysis.questions import scope, when
from memtrace_analysis.questions.answers import describe, groupings, hints
from memtrace_analysis.questions.catalog import SELECTIONS
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_MAX_SCANNED = 8  # processes whose events are read to find when a selection peaked
_MAX_LAYERS = 200
_OWN_PEAK = "when the selection held the most"  # then each process is at a different time, and has its own table
_ROW_KEYS = (
    "op",
    "module",
    "category",
    "file",
    "line",
    "phase",
    "library_file",
    "library_line",
    "module_class",
    "dtype",
)


def answer(inquiry: Inquiry) -> list[Section]:
    is_selection = not SELECTIONS.isdisjoint(inquiry.filters)
    made = inquiry.rows("details/site_totals") if is_selection else []
    at = when.look(inquiry)
    totals = inquiry.rows("details/totals")
    is_empty = inquiry.moment == "gpu_peak" and not any(row["selected_bytes"] for row in totals)
    if is_empty and _look_at_own_peaks(inquiry):
        at, totals = _OWN_PEAK, inquiry.rows("details/totals")
    rows = inquiry.answer_with("top_allocations", **groupings.parameters(inquiry.group_by, inquiry.filters))
    sections = describe.each_device(
        inquiry,
        _devices(inquiry, totals, rows, at),
        lambda device: _section(inquiry, device, at),
        _signature,
        lambda device: (_total(device), (device["gpu"] or {}).get("context_bytes")),
    )
    if not rows:
        hints.nothing_live(inquiry, at)
    hints.unknown_shapes(inquiry)
    fullest = max(totals, key=lambda row: row["selected_bytes"], default=None)
    shown = None if at == _OWN_PEAK else max((row["selected_bytes"] for row in totals), default=0)
    sections = hints.over_the_run(inquiry, sections + hints.tensor_kinds(inquiry), made, shown)
    return hints.unsaved_activations(inquiry) + sections + hints.categories(inquiry, fullest)


def _look_at_own_peaks(inquiry: Inquiry) -> bool:
    """A line's temporaries, the gradients or another rank's tensors can all be freed before the device's peak."""
    if "born_min_step" in inquiry.filters or "born_max_step" in inquiry.filters:
        return False
    owners = list(dict.fromkeys(row["process_id"] for row in inquiry.rows("details/site_totals")))
    if not owners or not inquiry.rows("details/own_peaks", process_ids=owners[:_MAX_SCANNED]):
        return False
    inquiry.look_at("details/own_peaks", process_ids=owners[:_MAX_SCANNED])
    only = f" in the {_MAX_SCANNED} processes that allocated the most" if len(owners) > _MAX_SCANNED else ""
    inquiry.note(f"Nothing that was selected is live at the peak, so this is {_OWN_PEAK}{only}.")
    return True


def _devices(inquiry: Inquiry, totals: list[Row], rows: list[Row], at: str) -> list[Row]:
    """Each is a GPU with every process on it, or one process's part of a device. `members` are rows of `totals`."""

    def key(row: Row) -> object:
        return (row["process_id"], row["device"]) if row["gpu_id"] is None or at == _OWN_PEAK else row["gpu_id"]

    gpus = {row["gpu_id"]: row for row in inquiry.rows("details/gpu_peaks")}
    members, listed = layout.grouped(totals, key), layout.grouped(rows, key)
    devices = [group[0] | {"members": group, "rows": listed[name]} for name, group in members.items()]
    if inquiry.moment == "gpu_peak":  # a GPU can hold only contexts
        devices += [{"gpu_id": gpu_id, "members": [], "rows": []} for gpu_id in gpus if gpu_id not in members]
    shown = [device | {"gpu": gpus.get(device["gpu_id"])} for device in devices]
    return sorted((d for d in shown if d["rows"] or d["gpu"]), key=lambda d: (not d["rows"], -_total(d)))


def _total(device: Row, column: str = "allocated_bytes") -> int:
    return sum(row[column] or 0 for row in device["members"])


def _signature(device: Row) -> object:
    rows = device["rows"]
    main = {
        (row["op"], row["file"], row["line"], row["category"]) for row in rows if row["bytes"] > rows[0]["bytes"] / 4
    }
    return device["gpu"] is None, len(device["members"]), len({row["process_id"] for row in rows}), frozenset(main)


def _section(inquiry: Inquiry, device: Row, at: str) -> Section:
    rows, members, group_by = device["rows"], device["members"], inquiry.group_by
    total, selected = _total(device), _total(device, "selected_bytes")
    most = max(_MAX_LAYERS if group_by == "layer" else layout.MAX_ROWS, inquiry.filters.get("limit", 0) + 1)
    cells = layout.columns("rank" if len(members) > 1 else {}, groupings.cells(group_by, rows, total))
    section = layout.table(_title(device, at), layout.merged(rows, _ROW_KEYS, ["bytes"]), cells, most)
    if group_by in ("site", "block") and any(row["op"] is None and row["file"] is None for row in rows):
        section.lines.append("A row without an op or a line is older than the recording, or had no Python stack.")
    if any((row["lines"] or 0) > 1 or (row["library_lines"] or 0) > 1 for row in rows):
        section.lines.append("A row shows the line that allocated most of it; +N counts its other lines.")
    if rows and group_by != "pattern":
        listed = sum(row["bytes"] for row in rows)
        more = f" of the {format_size(selected)} that the filters select" if listed < selected < total else ""
        section.lines.append(f"The rows cover {format_size(listed)} ({layout.share(listed, total)}){more}.")
        if group_by in ("site", "module") and listed < selected / 2 and "limit" not in inquiry.filters:
            section.lines.append("Grouping by `pattern` adds repeated layers together.")
    if 0 < selected < total and group_by != "category":
        section.lines += hints.split_by_category(inquiry, scope.selected(inquiry, members))
    if len(users := [row for row in members if row["allocated_bytes"]]) > 1:
        shares = map(_share, layout.merged(users, (), ["allocated_bytes"], always=True)[:8])
        section.lines.append(f"Held by: {', '.join(shares)}.")
    section.lines += hints.cache(inquiry, members)
    if device["gpu"]:
        where = "" if inquiry.moment == "gpu_peak" else ", at the GPU's peak"
        section.lines.append(describe.outside_tensors(device["gpu"], where))
    if not all(row["exact"] for row in members):
        section.lines.append("Events are missing around this time, so the list of live blocks is not exact.")
    return section


def _share(row: layout.Row) -> str:
    text = f"{words.whose(row['members'])} {format_size(row['allocated_bytes'])}"
    return f"{text} each" if len(row["members"]) > 1 else text


def _title(device: Row, at: str) -> str:
    gpu, members = device["gpu"], device["members"]
    name = describe.gpu_name(gpu, members) if gpu else device["device"]
    if gpu and at == _OWN_PEAK:
        name += f", {words.whose(members)} alone"
    elif len(members) == 1:
        name += f"{',' if gpu else ' of'} {words.whose(members)}"
    total, selected = _total(device), _total(device, "selected_bytes")
    blocks, whole = count(_total(device, "selected_blocks"), "block"), f"{format_size(total)} in tensors {at}"
    if selected >= total:
        return f"{name}: {whole} ({blocks})" if total else f"{name}: {whole}"
    share = f" ({layout.share(selected, total)}, {blocks})" if selected else ""
    return f"{name}: the filters select {format_size(selected)}{share} of the {whole}"
