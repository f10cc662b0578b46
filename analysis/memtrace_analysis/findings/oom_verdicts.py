"""Why an allocation failed, for a row of `_oom_causes`."""

from collections.abc import Mapping
from typing import Any

from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

_REQUESTERS = {"context": "a new CUDA context", "CUDA": "a CUDA call, such as a kernel's first launch"}
_VERDICTS = {
    "too_large": "That is more than the whole GPU, which has {total}.",
    "misplaced": "The rank was using the wrong GPU, and the job's other ranks held {peer} of it{free}.",
    "strays": "Memory that belongs on other GPUs filled this one: {stray_ranks} held {stray} here{free}.",
    "neighbour": "Other processes on the GPU, not known to be the job's, held {foreign} of it{free}.",
    "shared": "The GPU is shared with {peer_ranks}, which held {peer}{peer_cached}{free}.",
    "deferred": "{deferred} had been freed, but was still in use by another stream.",
    "fragmented": "The GPU was fragmented, not full: {cached} was reserved by PyTorch but unallocated.",
    "starved": "{cached} was unused in PyTorch's cache{free} on the GPU. Nothing else can use that cache.",
    "limit": "The process reached its own memory limit of {limit}, with {allocated} in tensors.{also_cached}",
    "outside": "The process held {outside} outside PyTorch's allocator, and {allocated} in tensors{free}.",
    "unrecorded": "Its CUDA tensors were not recorded, so the trace does not show what filled the GPU.",
    "full": "{full}: tensors took {allocated}{of_total}{free}.{also_cached}{unmapped}{also_outside}{unexplained}",
    "unknown": "Recorded tensors took {allocated}{free}; the trace does not show why the request failed.{unexplained}",
}


def requester(oom: Mapping[str, Any]) -> str:
    """What asked for the memory, if it was not PyTorch's allocator."""
    return _REQUESTERS.get(oom["requester"], str(oom["requester"]))


def explain(oom: Mapping[str, Any]) -> str:
    size = {name.removesuffix("_bytes"): format_size(value) for name, value in oom.items() if name.endswith("_bytes")}
    outside = f" Another {size['outside']} was held outside PyTorch's allocator."
    unexplained = f" NVML does not say who held another {size['unexplained']}."
    much_is_free = (oom["device_free_bytes"] or 0) > (oom["allocated_bytes"] or 0) / 4
    phrases = {
        "full": "That is more than was free" if much_is_free else "The GPU was full",
        "free": "" if oom["device_free_bytes"] is None else f", with {size['device_free']} free",
        "of_total": "" if oom["total_bytes"] is None else f" of {size['total']}",
        "peer_cached": f", of which {size['peer_cached']} was unused cache" if oom["peer_cached_bytes"] else "",
        "unmapped": f" Of those, {size['unmapped']} was in an unmapped MemPool." if oom["unmapped_bytes"] else "",
        "also_cached": f" Another {size['cached']} was reserved but unallocated." if oom.get("was_cached") else "",
        "also_outside": outside if oom["outside_bytes"] else "",
        "unexplained": unexplained if oom["unexplained_bytes"] else "",
        "stray_ranks": words.who(oom["stray_ranks"] or ()),
        "peer_ranks": words.who(oom["peer_ranks"] or ()),
    }
    return _VERDICTS[oom["verdict"]].format(**size | phrases)
