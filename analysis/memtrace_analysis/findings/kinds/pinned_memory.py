"""The pinned allocator holds much more than tensors use."""

from __future__ import annotations

import re
from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row
from memtrace_analysis.findings.kinds import _sites
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

_FAULTY_ROUNDING_BYTES = 256 << 20  # in one block; a loader's many batches are rounded up in any job
_THRESHOLD_SINCE = (2, 14)  # the earliest torch in which the setting was tried
_PINNING = (
    "(SELECT 1 FROM _peaks WHERE device = 'pinned' UNION ALL SELECT 1 FROM _raw_host_samples WHERE pinned_bytes > 0)"
)


def find(case: Case) -> Iterator[Finding]:
    if not case.has(_PINNING):
        return
    evidence = case.evidence("pinned_memory")
    for rows, sql in evidence.grouped("cause", "file", "line"):
        worst = rows[0]
        why = "The pinned allocator keeps every block that is freed, and reuses one only for its own size class."
        fix = "call torch.accelerator.empty_host_cache() once the buffers are freed, or reuse one buffer"
        if worst["cause"] == "rounding":
            why, fix = "The pinned allocator rounds each request up to a power of two.", _exact_sizes(case, worst)
        unused = words.size_range(row["unused_bytes"] for row in rows) + (" each" if len(rows) > 1 else "")
        yield _sites.finding(
            rows,
            sql,
            "unused_bytes",
            "pinned memory",
            kind="pinned_memory",
            severity="warning" if (worst["largest_rounding_bytes"] or 0) >= _FAULTY_ROUNDING_BYTES else "info",
            title=f"{_sites.subject_and_verb(rows, 'pins', 'pin')} {unused} of host memory that no tensor uses",
            details=[why, f"It held {format_size(worst['pinned_bytes'])}, none of which can be swapped out."],
            labelled=[("Pinned at", words.where(worst))] if worst["file"] else [],
            fix=fix,
        )


def _exact_sizes(case: Case, row: Row) -> str:
    facts = case.facts(row["process_id"])
    fix = "split the buffer into powers of two, or register an exactly sized tensor with cudaHostRegister"
    versions = facts.get("versions")
    version = (
        tuple(map(int, re.findall(r"\d{1,3}", str(versions.get("torch")))[:2])) if isinstance(versions, dict) else ()
    )
    if version >= _THRESHOLD_SINCE and "pinned_max_round_threshold_mb" not in str(facts.get("settings")):
        return f"set PYTORCH_CUDA_ALLOC_CONF=pinned_max_round_threshold_mb:32, or {fix}"
    return fix
