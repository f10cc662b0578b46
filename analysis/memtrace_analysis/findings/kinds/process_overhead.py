"""A model is split over processes whose contexts and libraries outweigh it."""

from memtrace_analysis.findings import Evidence, Finding, Row, entries, rule
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_size

_MAX_LISTED = 6


@rule("process_overhead", only_if=["_device_use WHERE runs_modules HAVING count(DISTINCT process_id) > 1"])
def find(evidence: Evidence, first: Row) -> Finding:
    rows = evidence.rows
    overhead, devices = words.total(rows, "overhead_bytes"), {device for row in rows for device in row["devices"]}
    labels = {words.subject([row]): _breakdown(row) for row in rows[:_MAX_LISTED]}
    if len(rows) > _MAX_LISTED:
        labels[""] = f"and {count(len(rows) - _MAX_LISTED, 'more rank')}"
    if first["file"]:
        labels["Split by"] = f"{'the RPC' if first['link'] == 'rpc' else 'the send'} at {words.where(first)}"
    return evidence.finding(
        # A pipeline also works on several batches at once, so saving memory need not be its purpose.
        severity="warning" if first["link"] == "rpc" else "info",
        title=f"The model is split over {count(len(rows), 'process')} that use {format_size(overhead)} for CUDA"
        f" contexts and libraries, and hold only {format_size(words.total(rows, 'tensor_bytes'))} of tensors",
        details=[
            "Every process needs its own context and libraries, which nvidia-smi counts and PyTorch does not.",
            f"The split costs {evidence.size('added_bytes')} more than one process would, so it cannot save memory.",
        ],
        labels=labels,
        device=min(devices) if len(devices) == 1 else None,
        facts=evidence.facts(
            "added_bytes",
            tensor_bytes=words.total(rows, "tensor_bytes"),
            processes=len(rows),
            parts=entries(rows[:_MAX_LISTED], "rank contexts context_bytes library_bytes tensor_bytes"),
        ),
        bytes=overhead,
        fix="run the whole model in one process, and split it only when its tensors no longer fit on one GPU",
        question="breakdown",
    )


def _breakdown(row: Row) -> str:
    contexts = "context" if row["contexts"] == 1 else count(row["contexts"], "context")
    parts = {contexts: row["context_bytes"], "libraries": row["library_bytes"], "tensors": row["tensor_bytes"]}
    sizes = ", ".join(f"{name} {format_size(size)}" for name, size in parts.items())
    return f"{row['rpc_name'] or 'stage'} on {words.listed(row['devices'])}: {sizes}"
