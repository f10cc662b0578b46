"""Reserved memory that is not allocated: how much of it can be used or returned, and what traps the rest."""

from memtrace_analysis.findings.oom_verdicts import explain
from memtrace_analysis.questions import instants
from memtrace_analysis.questions.answers.holdings import SITE_CELLS
from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_size

_MOST_PINS = 6


def answer(inquiry: Inquiry) -> list[Section]:
    gpus = inquiry.rows("details/outside")
    if "at" not in inquiry.filters and not instants.has_window(inquiry):
        inquiry.filters["at"] = "failure" if inquiry.rows("scope/failure") else "end"
    when = instants.look(inquiry)
    if inquiry.moment == "gpu_peak":  # segments are not kept for that moment
        inquiry.parameters["spans"] = "whole"
        inquiry.look_at("instants", at_end=False)
    rows = inquiry.answer_with("fragmentation")
    if not rows:
        inquiry.note(f"The trace shows no segment of the CUDA allocator there {when.replace('its', 'the')}.")
        return []
    section = _cache(rows, when)
    if inquiry.parameters["oom_id"] is not None:
        (cause,) = inquiry.rows("details/oom_cause")
        section.lines.insert(0, f"It asked for {format_size(cause['requested_bytes'])}. {explain(cause)}")
    elif known := [gpu for gpu in gpus if gpu["reserved_bytes"] and inquiry.moment == "end"]:
        worst = max(known, key=lambda gpu: gpu["reserved_bytes"] - gpu["allocated_bytes"])
        cached = worst["reserved_bytes"] - worst["allocated_bytes"]
        section.lines.append(
            f"At a GPU's peak the cache was at most {format_size(cached)}, "
            f"{layout.share(cached, worst['reserved_bytes'])} of what was reserved."
        )
    return [section, *_pins(inquiry)]


def what_pins_the_cache(inquiry: Inquiry) -> list[Section]:
    """Why empty_cache() would not return it all."""
    rows = inquiry.rows("fragmentation", limit=None)
    return [_cache(rows, "at the end"), *_pins(inquiry)] if rows else []


def _cache(rows: list[Row], when: str) -> Section:
    cells: layout.Cells = {
        "rank": layout.who,
        "device": layout.devices,
        "reserved": "reserved_bytes",
        "allocated": "allocated_bytes",
        "trapped": "trapped_bytes",
        "releasable": "releasable_bytes",
        "largest free": "largest_free_bytes",
    }
    section = layout.table(f"The allocator {when}", layout.merged(rows, (), ("reserved_bytes", "trapped_bytes")), cells)
    section.lines.append(
        "empty_cache() returns only what is releasable. Trapped memory shares a segment with live blocks."
    )
    return section


def _pins(inquiry: Inquiry) -> list[Section]:
    if inquiry.moment not in ("oom", "end") or not (pins := inquiry.rows("details/pins")):
        return []
    cells: layout.Cells = {"rank": layout.who, "traps": "trapped_bytes", "size": "bytes", **SITE_CELLS}
    shown = layout.merged(pins, ("op", "module", "file", "line"), ("trapped_bytes",), always=True)[:_MOST_PINS]
    return [layout.table("Blocks that pin mostly free segments", shown, cells)]
