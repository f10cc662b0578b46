"""Host RAM grows outside tensors, or in loader workers."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.findings.kinds import _sites
from memtrace_analysis.text import units, words
from memtrace_analysis.text.units import format_size

_TRIM = 'call ctypes.CDLL("libc.so.6").malloc_trim(0) after each step or after freeing, or preload jemalloc or tcmalloc'
_FIND_THE_HOLDER = "look for a list, dict or cache that only grows; tracemalloc or memray will name its line"
_OUTSIDE = ("of host memory outside tensors", "Python objects, NumPy arrays or a library hold it.", _FIND_THE_HOLDER)
_CAUSES = {
    "heap": _OUTSIDE,
    "private": _OUTSIDE,
    "freed": (
        "of freed memory that malloc keeps",
        "Small live objects pin glibc's heap, so gc.collect() cannot help.",
        _TRIM,
    ),
    "kept": ("of freed memory that malloc keeps", "It is resident, and only this process can use it again.", _TRIM),
    "copied": (
        "in DataLoader workers that copy the dataset",
        "Reading a Python object changes its reference count, so each forked worker copies the pages that it reads.",
        "keep the dataset's index in NumPy arrays, tensors or Arrow, not in Python lists and dicts, or use fewer"
        " workers",
    ),
    "worker": (
        "in DataLoader workers",
        "The dataset or its transforms keep something from every sample.",
        "bound any cache in the dataset, which each worker has its own copy of",
    ),
}


def busiest_loader(case: Case, process_id: int) -> Row | None:
    return next(iter(case.evidence("host_growth", "busiest_loader", process_id=process_id).rows), None)


def find(case: Case) -> Iterator[Finding]:
    if not case.has("_raw_host_samples"):
        return case.cannot_check("host_growth", "the trace has no samples of host memory")
    evidence = case.evidence("host_growth")
    for rows, sql in evidence.grouped("cause"):
        worst = rows[0]
        what, why, fix = _CAUSES[worst["cause"]]
        in_workers = worst["cause"] in ("copied", "worker")
        loader = (in_workers and busiest_loader(case, worst["process_id"])) or {"file": None, "line": None}
        amount = words.size_range(row["growth_bytes"] for row in rows) + (" each" if len(rows) > 1 else "")
        # The vaguest measure also moves with whatever else a leaking process keeps.
        device = None if worst["cause"] == "private" else "cpu"
        yield _sites.finding(
            rows,
            sql,
            "growth_bytes",
            "host memory of dataloader workers" if in_workers else "host memory",
            kind="host_growth",
            severity="info" if worst["cause"] == "kept" else "warning",
            title=f"{_sites.subject_and_verb(rows, 'gained', 'gained')} {amount} {what}",
            details=[why, *_pace(worst, rows)],
            labelled=[("Loader", f"{loader['workers']} workers, read at {words.where(loader)}")]
            if loader["file"]
            else [],
            file=loader["file"],
            line=loader["line"],
            fix=fix,
            subjects=[Subject(row["process_id"], device) for row in rows],
            explained_by=() if in_workers else ("leak", "unused_graph", "gc_retained", "rpc_retained"),
        )
    return None


def _pace(growth: Row, rows: list[Row]) -> Iterator[str]:
    if not growth["rate_bytes"]:
        return
    unit = "step" if growth["by_step"] else "second"
    pace = f"It grows by {format_size(growth['rate_bytes'])} a {unit}"
    if growth["room_bytes"] is None:
        yield f"{pace}."
        return
    on_host = sum(row["rate_bytes"] or 0 for row in rows if row["host"] == growth["host"])
    left = units.count(max(growth["room_bytes"], 0) // on_host, f"more {unit}")
    yield f"{pace}, so the host is full in about {left}."
