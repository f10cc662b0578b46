"""The pinned allocator holds much more than tensors use."""

import re

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.text import words

_FAULTY_ROUNDING_BYTES = 256 << 20  # in one block; a loader's many batches are rounded up in any job
_THRESHOLD_SINCE = (2, 14)  # the earliest torch in which the setting was tried
_PINNING = (
    "(SELECT 1 FROM _peaks WHERE device = 'pinned' UNION ALL SELECT 1 FROM _raw_host_samples WHERE pinned_bytes > 0)"
)


@rule("pinned_memory", "cause", "file", "line", only_if=[_PINNING])
def find(evidence: Evidence, worst: Row) -> Finding:
    why = "PyTorch caches every pinned block that is freed, and reuses it only for a request of similar size."
    fix = "call torch.accelerator.empty_host_cache() once the buffers are freed, or reuse one buffer"
    if worst["cause"] == "rounding":
        why = "PyTorch rounds each request for pinned memory up to a power of two."
        fix = "split the buffer into powers of two, or register an exactly sized tensor with cudaHostRegister"
        process = evidence.process
        version = tuple(map(int, re.findall(r"\d{1,3}", str(process.mapping("versions").get("torch")))[:2]))
        if version >= _THRESHOLD_SINCE and "pinned_max_round_threshold_mb" not in str(process.mapping("settings")):
            fix = f"set PYTORCH_CUDA_ALLOC_CONF=pinned_max_round_threshold_mb:32, or {fix}"
    return evidence.finding(
        severity="warning" if (worst["largest_rounding_bytes"] or 0) >= _FAULTY_ROUNDING_BYTES else "info",
        title=f"{evidence.ranks_and('pin')} {evidence.sizes('unused_bytes')} of host memory that no tensor uses",
        details=[why, f"In all, {evidence.size('pinned_bytes')} was pinned, none of which can be swapped out."],
        labels={"Pinned at": words.where(worst)},
        facts=evidence.facts("cause unused_bytes pinned_bytes"),
        bytes=worst["unused_bytes"],
        fix=fix,
        question=evidence.on_rank("pinned memory"),
    )
