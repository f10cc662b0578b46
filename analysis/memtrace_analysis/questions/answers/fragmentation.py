"""Reserved memory that is not allocated: how much of it can be released, and which blocks prevent the rest."""

from memtrace_analysis.findings import Context, oom_step
from memtrace_analysis.findings.oom_verdicts import explain
from memtrace_analysis.questions import when
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_size

_MAX_BLOCKS = 6
_LEGEND = "empty_cache() returns only what is releasable. Trapped memory is free, but shares a segment with tensors."


def answer(inquiry: Inquiry) -> list[Section]:
    ooms = inquiry.rows("scope/failure")
    if "at" not in inquiry.filters and inquiry.parameters["spans"] == "whole":
        inquiry.filters["at"] = "failure" if ooms else "end"
    at = when.look(inquiry)
    if inquiry.moment == "gpu_peak":  # segments are not kept for that moment
        inquiry.look_at("instants", point="peak")
    if not (rows := inquiry.answer_with("fragmentation")):
        inquiry.note(f"The trace shows no segment of the CUDA allocator there {at.replace('its', 'the')}.")
        return []
    found = sections(inquiry, rows, at)
    gpus = [gpu for gpu in inquiry.rows("details/gpu_peaks") if gpu["reserved_bytes"]]
    if inquiry.moment == "oom":
        (oom,) = oom_step.settled(Context(inquiry.database), ooms[:1])
        asked = "" if oom["requested_bytes"] is None else f"It asked for {format_size(oom['requested_bytes'])}. "
        found[0].lines.insert(0, asked + explain(oom))
    elif inquiry.moment == "end" and gpus:
        worst = max(gpus, key=lambda gpu: gpu["reserved_bytes"] - gpu["allocated_bytes"])
        cached = worst["reserved_bytes"] - worst["allocated_bytes"]
        share = f"{layout.share(cached, worst['reserved_bytes'])} of what was reserved"
        found[0].lines.append(f"At a GPU's peak the cache was at most {format_size(cached)}, {share}.")
    return found


def sections(inquiry: Inquiry, rows: list[Row], at: str) -> list[Section]:
    """For rows of fragmentation.sql."""
    sizes = ("reserved_bytes", "allocated_bytes", "trapped_bytes", "releasable_bytes", "largest_free_bytes")
    shown = layout.merged(rows, (), ("reserved_bytes", "trapped_bytes"))
    cache = layout.table(f"The allocator {at}", shown, layout.columns("rank", "device", *sizes))
    cache.lines.append(_LEGEND)
    if inquiry.moment not in ("oom", "end") or not (blockers := inquiry.rows("details/segment_blockers")):
        return [cache]
    shown = layout.merged(blockers, ("op", "module", "file", "line"), ["trapped_bytes"], always=True)[:_MAX_BLOCKS]
    cells = layout.columns("rank", "trapped_bytes", "bytes", "op", "module", "category", "line")
    return [cache, layout.table("Blocks that keep mostly free segments from being released", shown, cells)]
