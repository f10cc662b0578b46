"""A model is split over processes whose contexts and libraries outweigh it."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_size

_MOST_LISTED = 6


def find(case: Case) -> Iterator[Finding]:
    if not case.has("_device_use WHERE runs_modules HAVING count(DISTINCT process_id) > 1"):
        return
    evidence = case.evidence("process_overhead")
    if not (rows := evidence.rows):
        return
    overhead, first = words.total(rows, "overhead_bytes"), rows[0]
    devices = {device for row in rows for device in row["devices"]}
    labelled = [(words.capitalised(words.who([row["rank"]])), _split(row)) for row in rows[:_MOST_LISTED]]
    if len(rows) > _MOST_LISTED:
        labelled.append(("", f"and {count(len(rows) - _MOST_LISTED, 'more rank')}"))
    if first["file"]:
        labelled.append(("Split by", f"{'the RPC' if first['link'] == 'rpc' else 'the send'} at {words.where(first)}"))
    yield Finding(
        kind="process_overhead",
        # A pipeline also works on several batches at once, so saving memory need not be its purpose.
        severity="warning" if first["link"] == "rpc" else "info",
        title=(
            f"The model is split over {count(len(rows), 'process')} that pay {format_size(overhead)} for CUDA "
            f"contexts and libraries, and hold only {format_size(words.total(rows, 'tensor_bytes'))} of tensors"
        ),
        details=[
            "Every process pays for its own, which nvidia-smi counts and PyTorch does not.",
            f"The split costs {format_size(first['added_bytes'])} more than one process would, so it cannot save "
            "memory.",
        ],
        labelled=labelled,
        ranks=words.ranks_of(rows),
        device=min(devices) if len(devices) == 1 else None,
        bytes=overhead,
        file=first["file"],
        line=first["line"],
        fix="run the whole model in one process, and split it only when its tensors no longer fit on one GPU",
        evidence_sql=evidence.sql(),
        question="breakdown",
        subjects=[Subject(row["process_id"]) for row in rows],
    )


def _split(row: Row) -> str:
    contexts = "context" if row["contexts"] == 1 else count(row["contexts"], "context")
    parts = {contexts: row["context_bytes"], "libraries": row["library_bytes"], "tensors": row["tensor_bytes"]}
    sizes = ", ".join(f"{name} {format_size(size)}" for name, size in parts.items())
    return f"{row['rpc_name'] or 'stage'} on {words.listed(row['devices'])}: {sizes}"
