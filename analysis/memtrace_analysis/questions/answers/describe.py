"""Text that several answers share: a GPU's name, memory outside tensors, and a section for each device."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from memtrace_analysis.questions.inquiry import Inquiry
from memtrace_analysis.result import Row
from memtrace_analysis.text import layout, words
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import count, format_size


def each_device(
    inquiry: Inquiry,
    devices: list[Row],
    section: Callable[[Row], Section],
    signature: Callable[[Row], Hashable],
    sizes: Callable[[Row], Sequence[Any]],
    most: int = layout.MAX_SECTIONS,
) -> list[Section]:
    """A section for each of the first `devices`. Those with one signature and similar sizes share a section."""

    def users(some: list[Row]) -> str:
        return words.whose([member for device in some for member in layout.members(device)])

    groups, sections = layout.alike(devices, signature, sizes), []
    for first, *others in groups[:most]:
        sections.append(section(first))
        if others:
            noun = "more process" if first.get("device") in ("cpu", "pinned") else "more GPU"
            sections[-1].lines.append(f"Within 5% of these figures: {count(len(others), noun)}, of {users(others)}.")
    if rest := [device for group in groups[most:] for device in group]:
        inquiry.note(f"Not shown: {count(len(rest), 'more device')}, of {users(rest)}. Name a rank to see its own.")
    return sections


def by_category(inquiry: Inquiry, **parameters: Any) -> dict[str, int]:
    """The selected live bytes on one device, largest first."""
    return {row["category"]: row["bytes"] for row in inquiry.rows("details/categories", **parameters)}


def times(larger: int, smaller: int) -> str:
    return "as much as" if larger < 1.005 * smaller else f"{larger / smaller:.3g} times as much as"


def gpu_name(gpu: Row, users: Sequence[Row]) -> str:
    """Such as `cuda:0 (GPU 3 of node7)`: what its processes call it, and what nvidia-smi does."""
    names = "/".join(sorted({row["device"] for row in users if row["device"]}))
    index, uuid = gpu.get("gpu_index"), gpu.get("gpu_uuid")
    physical = f"GPU {index}" if index is not None else (uuid or "")[:12]
    physical += f" of {gpu['host']}" if physical and gpu.get("host") else ""
    return f"{names} ({physical})" if names and physical else names or physical or "A GPU"


def outside_tensors(gpu: Row, where: str = "") -> str:
    """`gpu` is a row of details/gpu_peaks."""
    parts = {
        "cache": None if gpu["reserved_bytes"] is None else gpu["reserved_bytes"] - (gpu["allocated_bytes"] or 0),
        count(gpu["contexts"] or 0, "context"): gpu["context_bytes"],
        "libraries": gpu["library_bytes"],
        "other jobs": gpu["foreign_bytes"],
        "unattributed": gpu["unattributed_bytes"],
    }
    known = layout.amounts(parts)
    if gpu["used_bytes"] is None and gpu["context_bytes"] is None:
        contexts = count(gpu["contexts"], "context") if gpu["contexts"] else "contexts"
        text = f"{known + '; ' if known else ''}the size of {contexts} and libraries is unknown without NVML."
    else:
        text = f"{format_size(sum(size or 0 for size in parts.values()))} ({known or 'nothing'})."
        if gpu["total_bytes"]:
            text += f" The GPU has {format_size(gpu['total_bytes'])}."
        if gpu["unmapped_bytes"]:
            text += f" {format_size(gpu['unmapped_bytes'])} of a MemPool was unmapped then, and so was not on the GPU."
    if gpu["later_contexts"]:
        size = "" if gpu["later_context_bytes"] is None else f" of {format_size(gpu['later_context_bytes'])} in all"
        text += f" After the peak came {count(gpu['later_contexts'], 'more context')}{size}."
    return f"Outside tensors{where}: {text}"
