"""DDP keeps its buckets and the gradients as separate copies."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding
from memtrace_analysis.findings.kinds import _sites
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif.changes import cures


def find(case: Case) -> Iterator[Finding]:
    if not case.has("models WHERE wrapper = 'ddp'"):
        return
    for rows, sql in case.evidence("ddp_bucket_copy").grouped("file", "line"):
        worst = rows[0]
        gradients, peak = format_size(worst["gradient_bytes_at_peak"]), format_size(worst["peak_bytes"])
        saving = f"The separate gradients are {gradients} of the peak of {peak}."
        if worst["gradient_bytes_at_peak"] < worst["trainable_bytes"] / 10:
            saving = "Few gradients are live at the peak, so sharing the memory would hardly lower it."
        yield _sites.finding(
            rows,
            sql,
            "trainable_bytes",
            f"top allocations on {worst['device']} by category",
            kind="ddp_bucket_copy",
            severity="info",
            title=f"{_sites.subject_and_verb(rows, 'holds', 'hold')} a second copy of the gradients,"
            f" {_sites.amount_on(rows, 'trainable_bytes')}",
            details=[
                "DDP copies each gradient into a bucket in order to reduce it. The buckets stay in any case.",
                saving,
            ],
            labelled=[("Wrapped at", words.where(worst))] if worst["file"] else [],
            fix="pass gradient_as_bucket_view=True to DistributedDataParallel",
            cure=cures.share_buckets,
        )
