"""Wording that several answers share: a GPU's name, a site's columns, and memory outside tensors."""

from collections.abc import Sequence

from memtrace_analysis.text import layout
from memtrace_analysis.text.layout import Row
from memtrace_analysis.text.units import count, format_size

_SITE = ["op", "module", "category", "phase", "file", "line"]
KEYS = {
    "site": _SITE,
    "block": [*_SITE, "block"],
    "line": ["file", "line"],
    **{name: [name] for name in ("op", "module", "category", "phase", "file")},
}
SITE_CELLS: layout.Cells = {
    "op": "op",
    "module": "module",
    "category": "category",
    "line": layout.where,
}


def gpu_name(gpu: Row, users: Sequence[Row]) -> str:
    """Such as `cuda:0 (GPU 3 of node7)`: what its processes call it, and what nvidia-smi does."""
    names = "/".join(sorted({row["device"] for row in users if row["device"]}))
    index, uuid = gpu.get("gpu_index"), gpu.get("gpu_uuid")
    physical = f"GPU {index}" if index is not None else (uuid or "")[:12]
    physical += f" of {gpu['host']}" if physical and gpu.get("host") else ""
    return f"{names} ({physical})" if names and physical else names or physical or "A GPU"


def outside_tensors(gpu: Row, at_peak: bool, place: str = "") -> str:
    """`gpu` is a row of details/outside."""
    text = _outside_at_peak(gpu, at_peak, place)
    if not gpu["later_contexts"]:
        return text
    size = "" if gpu["later_context_bytes"] is None else f" of {format_size(gpu['later_context_bytes'])} in all"
    return f"{text} After the peak came {count(gpu['later_contexts'], 'more context')}{size}."


def _outside_at_peak(gpu: Row, at_peak: bool, place: str) -> str:
    reserved = gpu["reserved_bytes"]
    parts = {
        "cache": None if reserved is None else reserved - (gpu["allocated_bytes"] or 0),
        count(gpu["contexts"] or 0, "context"): gpu["context_bytes"],
        "libraries": gpu["library_bytes"],
        "other jobs": gpu["foreign_bytes"],
        "unattributed": gpu["unattributed_bytes"],
    }
    lead = f"Outside tensors{place}" if at_peak else "Outside tensors, at the GPU's peak"
    known = layout.amounts(parts)
    if gpu["used_bytes"] is None and gpu["context_bytes"] is None:
        contexts = count(gpu["contexts"], "context") if gpu["contexts"] else "contexts"
        return f"{lead}: {known + '; ' if known else ''}the size of {contexts} and libraries is unknown without NVML."
    capacity = f" The GPU has {format_size(gpu['total_bytes'])}." if gpu["total_bytes"] else ""
    return f"{lead}: {format_size(sum(size or 0 for size in parts.values()))} ({known or 'nothing'}).{capacity}"
