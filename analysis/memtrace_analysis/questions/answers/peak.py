"""The highest point of each rank or GPU, and how much room was left."""

from memtrace_analysis.questions import instants
from memtrace_analysis.questions.answers.holdings import gpu_name
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size


def answer(inquiry: Inquiry) -> list[Section]:
    choose_spans(inquiry, by_phase=inquiry.group_by == "phase", by_step=inquiry.group_by == "step")
    on_gpus = all(place.isdigit() for place in inquiry.parameters["places"])
    if inquiry.group_by == "device" and on_gpus and inquiry.parameters["spans"] == "whole":
        sections = _by_gpu(inquiry.answer_with("peak_by_gpu"))
    else:
        rows = inquiry.answer_with(query(inquiry))
        sections = _by_process(inquiry, rows)
        if rows and inquiry.group_by != "phase" and "phase" in inquiry.filters:
            sections[0].lines.append(_made_in_phase(inquiry, max(rows, key=lambda row: row["peak_allocated_bytes"])))
    if not sections and "min_bytes" in inquiry.filters:
        peaks = inquiry.rows(query(inquiry), min_bytes=None, max_bytes=None, limit=1)
        highest = f" The highest is {format_size(peaks[0]['peak_allocated_bytes'])}." if peaks else ""
        inquiry.note(f"No peak of allocated memory is in that range.{highest}")
    if sections:
        sections[0].lines += map(_headroom, inquiry.rows("details/headroom"))
    return sections


def choose_spans(inquiry: Inquiry, by_phase: bool, by_step: bool) -> None:
    """The stretches of the run whose highest points are wanted."""
    inquiry.parameters["per_step"] = by_step or len(inquiry.filters.get("steps", ())) > 1
    if "region" in inquiry.filters:
        inquiry.parameters["spans"] = "regions"
    elif by_phase or "phase" in inquiry.filters:
        inquiry.parameters["spans"] = "phases"
    elif by_step:
        inquiry.parameters["spans"] = "steps"
    elif not instants.has_window(inquiry):
        inquiry.parameters["spans"] = "whole"


def query(inquiry: Inquiry) -> str:
    """The whole run's peaks have a query of their own, since they need none of the summaries' rows."""
    return "peak" if inquiry.parameters["spans"] == "whole" else "peak_within"


def look_at_peaks(inquiry: Inquiry, peaks: list[Row]) -> None:
    columns = {"at_process_ids": "process_id", "at_devices": "device", "at_times": "peak_ns", "at_seqs": "peak_seq"}
    inquiry.look_at(
        "details/given_instants", **{name: [row[column] for row in peaks] for name, column in columns.items()}
    )


def _by_process(inquiry: Inquiry, rows: list[Row]) -> list[Section]:
    if not rows:
        return []
    keys = ["region", *["step"] * inquiry.parameters["per_step"], *["phase"] * (inquiry.group_by == "phase")]
    shown = layout.merged(
        [row | {"kind": row["device"][:4]} for row in rows], [*keys, "kind"], ["peak_allocated_bytes"]
    )
    cells: layout.Cells = {
        "rank": layout.who,
        "device": layout.devices,
        "allocated": "peak_allocated_bytes",
        "reserved": "peak_reserved_bytes",
        "step": "step",
        "phase": "phase",
        "region": "region",
        "reached by": "op",
        "line": layout.where,
    }
    return [
        layout.table(
            "Each process at its own peak", shown, cells, max(layout.MOST_ROWS, inquiry.filters.get("limit", 0))
        )
    ]


def _by_gpu(rows: list[Row]) -> list[Section]:
    if not rows:
        return []
    groups = [[row] for row in rows]
    if len(rows) > 2 * layout.FEW:
        groups = layout.alike(
            rows, lambda row: len(row["ranks"]), lambda row: (row["peak_allocated_bytes"], row["used_bytes"])
        )
    shown = [
        group[0]
        | {
            "name": gpu_name(group[0], group[:1]) if len(group) == 1 else f"each of {len(group):,} GPUs",
            "members": [{"rank": rank} for row in group for rank in row["ranks"]],
        }
        for group in groups
    ]
    cells: layout.Cells = {
        "GPU": "name",
        "ranks": layout.who,
        "allocated": "peak_allocated_bytes",
        "reserved": "reserved_bytes",
        "nvidia-smi": "used_bytes",
        "capacity": "total_bytes",
    }
    section = layout.table("", shown, cells)
    section.title = "Each GPU when its processes together held the most"
    return [section]


def _made_in_phase(inquiry: Inquiry, row: Row) -> str:
    with inquiry.aside():
        look_at_peaks(inquiry, [row])
        parts = {part["category"]: part["bytes"] for part in inquiry.rows("details/categories", phase=[row["phase"]])}
    return (
        f"At the peak of {layout.whose([row])}, {format_size(sum(parts.values()))} had been allocated in the "
        f"{row['phase']} phase: {layout.amounts(parts) or 'nothing'}."
    )


def _headroom(gpu: Row) -> str:
    name = f"{gpu_name(gpu, [gpu])}" + (f", used by rank {gpu['rank']}," if gpu["rank"] is not None else "")
    if gpu["failures"]:
        return f'{name} ran out: {count(gpu["failures"], "allocation")} failed. Ask "why did it run out of memory".'
    step = f", with its peak in step {gpu['step']}" if gpu["step"] is not None else ""
    bound = "" if gpu["sampled"] else " Contexts and libraries were not measured, so there was less."
    return (
        f"Least headroom: {name} had {format_size(gpu['free_bytes'])} of {format_size(gpu['total_bytes'])} free{step}; "
        f"{format_size(gpu['free_or_cached_bytes'])} counting the cache.{bound}"
    )
