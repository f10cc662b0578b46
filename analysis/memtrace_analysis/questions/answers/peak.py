"""The highest point of each rank or GPU, and how much free memory was left."""

from memtrace_analysis.questions.answers import describe
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size


def answer(inquiry: Inquiry) -> list[Section]:
    if inquiry.group_by == "batch":
        return _by_batch(inquiry)
    choose_spans(inquiry, inquiry.group_by)
    on_gpus = all(key.isdigit() for key in inquiry.parameters["device_keys"])
    by_gpu = inquiry.group_by == "device" and on_gpus and inquiry.parameters["spans"] == "whole"
    if not (rows := inquiry.answer_with("peak_by_gpu" if by_gpu else "peak")):
        if "min_bytes" in inquiry.filters:
            peaks = inquiry.rows("peak", min_bytes=None, max_bytes=None, limit=1)
            highest = f" The highest is {format_size(peaks[0]['peak_allocated_bytes'])}." if peaks else ""
            inquiry.note(f"No peak of allocated memory is in that range.{highest}")
        return []
    section = _by_gpu(rows) if by_gpu else _by_process(inquiry, rows)
    headroom = inquiry.rows("details/headroom")
    if inquiry.group_by != "phase" and "phase" in inquiry.filters:
        section.lines.append(_allocated_in_phase(inquiry, max(rows, key=lambda row: row["peak_allocated_bytes"])))
    section.lines += map(_headroom, headroom)
    return [section]


def choose_spans(inquiry: Inquiry, group_by: str) -> None:
    """The time ranges whose highest points are wanted. See spans.sql."""
    inquiry.parameters["per_step"] = group_by == "step" or len(inquiry.filters.get("steps", ())) > 1
    if "region" in inquiry.filters:
        inquiry.parameters["spans"] = "regions"
    elif group_by == "phase" or "phase" in inquiry.filters:
        inquiry.parameters["spans"] = "phases"
    elif group_by == "step":
        inquiry.parameters["spans"] = "steps"


def look_at_peaks(inquiry: Inquiry, peaks: list[Row]) -> None:
    columns = {"at_process_ids": "process_id", "at_devices": "device", "at_times": "peak_ns", "at_seqs": "peak_seq"}
    given = {name: [row[column] for row in peaks] for name, column in columns.items()}
    inquiry.look_at("details/given_instants", **given)


def _by_process(inquiry: Inquiry, rows: list[Row]) -> Section:
    keys = ["region", "kind"]
    keys += ["step"] if inquiry.parameters["per_step"] else []
    keys += ["phase"] if inquiry.group_by == "phase" else []
    shown = layout.merged([row | {"kind": row["device"][:4]} for row in rows], keys, ["peak_allocated_bytes"])
    sizes: layout.Cells = {"allocated": "peak_allocated_bytes", "reserved": "peak_reserved_bytes"}
    cells = layout.columns("rank", "device", sizes, "step", "phase", "region", {"reached by": "op"}, "line")
    most = max(layout.MAX_ROWS, inquiry.filters.get("limit", 0))
    return layout.table("Each process at its own peak", shown, cells, most)


def _by_batch(inquiry: Inquiry) -> list[Section]:
    inquiry.refuse("phase", "region", because="a batch's peak is that of its whole step")
    if not (rows := inquiry.answer_with("peak_by_batch")):
        inquiry.note('No embedding looked up ids there, so the inputs are unknown. Ask "peak per step".')
        return []
    first = rows[0]
    title = (
        f"The longest input was in step {first['step']}: {first['input_shape'] or count(first['tokens'], 'token')}, "
        f"with a peak of {format_size(first['peak_allocated_bytes'])}"
    )
    cells = layout.columns("rank", "step", {"input": "input_shape"}, "tokens", {"peak": "peak_allocated_bytes"})
    return [layout.table(title, layout.merged(rows, ["step", "input_shape"], ["peak_allocated_bytes"]), cells)]


def _by_gpu(rows: list[Row]) -> Section:
    groups = [[row] for row in rows]
    if len(rows) > 2 * layout.FEW:
        groups = layout.alike(rows, lambda r: len(r["ranks"]), lambda r: (r["peak_allocated_bytes"], r["used_bytes"]))
    shown = []
    for group in groups:
        name = describe.gpu_name(group[0], group) if len(group) == 1 else f"each of {len(group):,} GPUs"
        ranks = layout.who({"members": [{"rank": rank} for row in group for rank in row["ranks"]]})
        shown.append(group[0] | {"GPU": name, "ranks": ranks, "allocated_bytes": group[0]["peak_allocated_bytes"]})
    measured: layout.Cells = {"nvidia-smi": "used_bytes", "capacity": "total_bytes"}
    cells = layout.columns("GPU", "ranks", "allocated_bytes", "reserved_bytes", measured)
    return layout.table("Each GPU when its processes together held the most", shown, cells)


def _allocated_in_phase(inquiry: Inquiry, row: Row) -> str:
    look_at_peaks(inquiry, [row])
    parts = describe.by_category(inquiry, phase=[row["phase"]])
    return (
        f"At the peak of {words.whose([row])}, {format_size(sum(parts.values()))} had been allocated in the "
        f"{row['phase']} phase: {layout.amounts(parts) or 'nothing'}."
    )


def _headroom(gpu: Row) -> str:
    name = describe.gpu_name(gpu, [gpu]) + (f", used by rank {gpu['rank']}," if gpu["rank"] is not None else "")
    if gpu["failures"]:
        return f'{name} ran out: {count(gpu["failures"], "allocation")} failed. Ask "why did it run out of memory".'
    step = f", with its peak in step {gpu['step']}" if gpu["step"] is not None else ""
    bound = "" if gpu["sampled"] else " Contexts and libraries were not measured, so less was really free."
    return (
        f"Closest to full: {name} had {format_size(gpu['free_bytes'])} of {format_size(gpu['total_bytes'])} "
        f"free{step}; {format_size(gpu['free_or_cached_bytes'])} if PyTorch's cache counts as free.{bound}"
    )
