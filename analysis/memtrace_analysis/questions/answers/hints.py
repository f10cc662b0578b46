"""What a list of holders at one instant does not show, and the asker probably wants to know."""

from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size

_MOST = 4


def nothing_live(inquiry: Inquiry, when: str) -> None:
    note = f"No allocation that matches is live {when.replace('its', 'the')}."
    if "min_bytes" in inquiry.filters and (lifetimes := inquiry.rows("details/lifetime")):
        largest = max(row["largest_bytes"] or 0 for row in lifetimes)
        note += f" The largest single block at any time was {format_size(largest)}."
    inquiry.note(note)


def lifetime(inquiry: Inquiry, lifetimes: list[Row], at_device_peak: bool) -> list[Section]:
    """For a selection of code or a category: its own peak, its total and what it leaves behind."""
    if not lifetimes or not any(
        name in inquiry.filters for name in ("line", "file", "call", "op", "module", "category")
    ):
        return []
    rows = layout.merged(lifetimes, (), ("bytes", "live_bytes"), always=True)[:_MOST]
    peaks = {}
    if {"line", "category"} & set(inquiry.filters) and at_device_peak:
        found = inquiry.rows("details/own_peaks", process_ids=[row["process_id"] for row in rows])
        peaks = {(row["process_id"], row["device"]): row["bytes"] for row in found}
    lines = []
    for row in rows:
        most = peaks.get((row["process_id"], row["device"]))
        lines.append(
            f"{layout.capitalised(layout.whose(row['members']))}: {count(row['blocks'], 'allocation')} totalling "
            f"{format_size(row['bytes'])}, the largest {format_size(row['largest_bytes'])}; "
            + (f"at most {format_size(most)} at once; " if most else "")
            + f"{format_size(row['live_bytes'])} live at the end."
        )
    return [Section("The selection over the whole run", lines=lines)]


def models(inquiry: Inquiry, rows: list[Row]) -> list[Section]:
    """Beside categories, the size of the whole model tells whether it is sharded, and what DDP added."""
    if inquiry.group_by != "category" and inquiry.filters.get("category") != "parameter":
        return []
    lines = []
    for model in inquiry.rows("details/models")[:_MOST]:
        held = [row for row in rows if row["process_id"] == model["process_id"]]
        parameters, buckets = (
            sum(r["bytes"] for r in held if r["category"] == c) for c in ("parameter", "communication")
        )
        line = f"{model['class']} has {format_size(model['parameter_bytes'])} of parameters, unsharded."
        if model["wrapper"] == "fsdp" and parameters:
            portion = layout.share(parameters, model["parameter_bytes"])
            line += f" Under FSDP, rank {model['rank']} holds {format_size(parameters)} ({portion}) at this instant."
        if model["wrapper"] == "ddp" and buckets:
            line += f" DDP adds buckets for the gradients: they are the {format_size(buckets)} of communication."
        lines.append(line)
    return [Section("", lines=lines)] if lines else []
