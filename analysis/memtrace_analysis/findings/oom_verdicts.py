"""Why an allocation failed and what to do about it, for a row of `_oom_causes`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

_REQUESTERS = {"context": "a new CUDA context", "CUDA": "a call to CUDA, such as a kernel's first launch"}


def requester(oom: Mapping[str, Any]) -> str:
    """Of a request from outside the allocator."""
    return _REQUESTERS.get(oom["requester"], str(oom["requester"]))


def explain(oom: Mapping[str, Any]) -> str:
    size = {name.removesuffix("_bytes"): format_size(value) for name, value in oom.items() if name.endswith("_bytes")}
    left = "" if oom["device_free_bytes"] is None else f", with {size['device_free']} left"
    idle = f", of which {size['peer_cached']} was idle cache" if oom["peer_cached_bytes"] else ""
    unexplained = f" NVML does not say who held another {size['unexplained']}." if oom["unexplained_bytes"] else ""
    match oom["verdict"]:
        case "too_large":
            return f"That is more than the whole GPU, which has {size['total']}."
        case "misplaced":
            return f"That GPU is not the rank's own, and the job's other ranks held {size['peer']} of it{left}."
        case "strays":
            strays = words.who(oom["stray_ranks"])
            return f"Memory that belongs on other GPUs took the room: {strays} held {size['stray']} here{left}."
        case "neighbour":
            return f"Processes that are not known to be the job's held {size['foreign']} of the GPU{left}."
        case "shared":
            return f"The GPU is shared with {words.who(oom['peer_ranks'])}, holding {size['peer']}{idle}{left}."
        case "deferred":
            return f"{size['deferred']} had been freed, but was still in use by another stream."
        case "fragmented":
            return f"The GPU was fragmented, not full: {size['cached']} lay unused in the process's cache."
        case "starved":
            return f"{size['cached']} lay idle in PyTorch's cache, which nothing else can use{left} on the GPU."
        case "limit":
            return f"The process reached its own limit of {size['limit']}, with {size['allocated']} in tensors."
        case "outside":
            held = f"{size['outside']} outside PyTorch's allocator, and {size['allocated']} in tensors"
            return f"The process held {held}{left}."
        case "unrecorded":
            return "Its CUDA tensors were not recorded, so the trace does not show what held the GPU."
        case "full":
            of_total = "" if oom["total_bytes"] is None else f" of {size['total']}"
            unmapped = f" Of those, {size['unmapped']} was an unmapped pool's." if oom["unmapped_bytes"] else ""
            outside = (
                f" Another {size['outside']} was held outside PyTorch's allocator." if oom["outside_bytes"] else ""
            )
            return (
                f"The GPU was full: tensors took {size['allocated']}{of_total}{left}.{unmapped}{outside}{unexplained}"
            )
    unknown = "the trace does not show what refused the request"
    return f"Recorded tensors took {size['allocated']}{left}; {unknown}.{unexplained}"
