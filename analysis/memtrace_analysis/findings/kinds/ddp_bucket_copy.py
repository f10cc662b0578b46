"""DDP keeps its buckets and the gradients as separate copies."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.text import words
from memtrace_analysis.whatif.changes import fixes


@rule("ddp_bucket_copy", "file", "line", only_if=["models WHERE wrapper = 'ddp'"])
def find(evidence: Evidence, worst: Row) -> Finding:
    gradients, peak = evidence.size("gradient_bytes_at_peak"), evidence.size("peak_bytes")
    saving = f"The separate .grad tensors are {gradients} of the {peak} peak."
    if worst["gradient_bytes_at_peak"] < worst["trainable_bytes"] / 10:
        saving = "Few gradients are live at the peak, so sharing the memory would hardly lower it."
    return evidence.finding(
        severity="info",
        title=f"{evidence.ranks_and('hold')} a second copy of the gradients, {evidence.amount('trainable_bytes')}",
        details=["DDP copies each gradient into a bucket to all-reduce it, and always keeps the buckets.", saving],
        labels={"Wrapped at": words.where(worst)},
        facts=evidence.facts("trainable_bytes gradient_bytes_at_peak peak_bytes"),
        bytes=worst["trainable_bytes"],
        fix="pass gradient_as_bucket_view=True to DistributedDataParallel",
        replayed_fix=fixes.share_buckets,
        question=evidence.on_rank(f"top allocations on {worst['device']} by category"),
    )
