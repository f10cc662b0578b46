"""Host RAM grows outside tensors, or in DataLoader workers."""

from memtrace_analysis.findings import Evidence, Finding, Row, Subject, rule
from memtrace_analysis.text import units, words

_TRIM = 'call ctypes.CDLL("libc.so.6").malloc_trim(0) after each step or after freeing, or preload jemalloc or tcmalloc'
_KEPT = "of freed memory that malloc has not returned to the OS"
_OUTSIDE = (
    "of host memory outside tensors",
    "Python objects, NumPy arrays or a library hold it.",
    "look for a list, dict or cache that only grows; tracemalloc or memray will name its line",
)
# By `cause`: what grew, why, and the fix.
_CAUSES = {
    "heap": _OUTSIDE,
    "private": _OUTSIDE,
    "new_highs": _OUTSIDE,
    "in_op": (
        _OUTSIDE[0],
        "A library that the op calls holds it, or small live objects keep malloc from reusing freed tensors.",
        "give the op inputs of fewer distinct shapes, or preload jemalloc or tcmalloc; memray --native will name the"
        " code that allocates it",
    ),
    "op_cache": (
        _OUTSIDE[0],
        "It grows inside an op whose library, such as oneDNN, caches a kernel for each shape of input.",
        "pad or bucket the inputs to a few shapes, or limit oneDNN's caches: set ONEDNN_PRIMITIVE_CACHE_CAPACITY and"
        " LRU_CACHE_CAPACITY to a small number",
    ),
    "freed": (_KEPT, "Small live objects keep glibc's heap from shrinking, so gc.collect() cannot help.", _TRIM),
    "kept": (_KEPT, "It counts towards RSS, and only this process can use it again.", _TRIM),
    "copied": (
        "in DataLoader workers that copy the dataset",
        "Reading a Python object changes its reference count, so each forked worker copies the pages that it reads.",
        "keep the dataset's index in NumPy arrays, tensors or Arrow, not in Python lists and dicts, or use fewer"
        " workers",
    ),
    "worker": (
        "in DataLoader workers",
        "The dataset or its transforms keep something from every sample.",
        "limit the size of any cache in the dataset: each worker has its own copy of it",
    ),
}


@rule("host_growth", "cause", only_if=["(SELECT 1 FROM _raw_host_samples UNION ALL SELECT 1 FROM _raw_host_rises)"])
def find(evidence: Evidence, worst: Row) -> Finding:
    what, why, fix = _CAUSES[worst["cause"]]
    in_workers = worst["cause"] in ("copied", "worker")
    # These also grow with whatever else a leaking process keeps, on any device.
    device = None if worst["cause"] in ("private", "new_highs", "in_op") else "cpu"
    unit, left = "step" if worst["by_step"] else "second", _time_left(evidence, worst)
    details = [why, f"It grows by {evidence.size('rate_bytes')} per {unit}."] if worst["rate_bytes"] else [why]
    if left is not None:
        details.append(f"At this rate the host runs out of RAM in about {units.count(left, f'more {unit}')}.")
    labels = {"Grew in" if worst["in_op"] else "Grew before": words.call_site(worst)}
    if in_workers:
        labels = {"DataLoader": f"{worst['workers']} workers, read at {words.where(worst)}"}
    return evidence.finding(
        severity="info" if worst["cause"] == "kept" else "warning",
        title=f"{words.subject(evidence.rows)} gained {evidence.sizes('growth_bytes')} {what}",
        details=details,
        labels=labels if worst["file"] else None,
        facts=evidence.facts(
            "cause growth_bytes workers", **{f"bytes_per_{unit}": worst["rate_bytes"], f"{unit}s_left": left}
        ),
        bytes=worst["growth_bytes"],
        fix=fix,
        question=evidence.on_rank("host memory of dataloader workers" if in_workers else "host memory"),
        subjects=[Subject(row["process_id"], device) for row in evidence.rows],
        explained_by=() if in_workers else ("leak", "unused_graph", "gc_retained", "rpc_retained"),
    )


def _time_left(evidence: Evidence, worst: Row) -> int | None:
    """In steps or seconds, as the rate is. An op's cache has a limit, which is not known."""
    if not worst["rate_bytes"] or worst["free_bytes"] is None or worst["cause"] == "op_cache":
        return None
    on_host = sum(row["rate_bytes"] or 0 for row in evidence.rows if row["host"] == worst["host"])
    return int(max(worst["free_bytes"], 0) // on_host)
