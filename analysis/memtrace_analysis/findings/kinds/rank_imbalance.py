"""A rank peaks well above peers that do the same work."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.text import words

# By `difference`: how the line differs between the two ranks, and the fix.
_DIFFERENCES = {
    "alone": (
        "Rank {peer} never allocates there.",
        "shrink what {where} allocates, {off_gpu}or share that work among the ranks",
    ),
    "larger": (
        "Those tensors are larger than on rank {peer}.",
        "give the ranks inputs of equal size at {where}: the same batch size, and lengths that are capped or balanced",
    ),
    "more": (
        "Those tensors are no larger than on rank {peer}, but more of them are kept.",
        "find what keeps the tensors from {where} on this rank alone, and drop them or move them to the CPU",
    ),
}
_OCCASIONS = {"in_setup": "That was before the first forward pass.", "rarely": "In most steps their peaks are alike."}
_UNEQUAL = "_peaks GROUP BY gpu_id IS NULL HAVING max(peak_bytes) - min(peak_bytes) >= _imbalance_limits().least_bytes"


@rule("rank_imbalance", "file", "line", only_if=[_UNEQUAL])
def find(evidence: Evidence, worst: Row) -> Finding:
    peer, where = worst["peer_rank"], words.call_site(worst)
    off_gpu = "" if worst["device"] == "cpu" else f"keep it off {worst['device']}, "
    how, fix = (text.format(peer=peer, where=where, off_gpu=off_gpu) for text in _DIFFERENCES[worst["difference"]])
    excess = words.size_range(row["excess_bytes"] for row in evidence.rows)
    return evidence.finding(
        severity="info" if all(row["occasion"] for row in evidence.rows) else "warning",
        title=f"{evidence.ranks_and('peak')} {excess} above ranks that do the same work",
        details=[
            f"Rank {worst['rank']} reached {evidence.size('peak_bytes')} on {worst['device']}, while rank {peer}, a"
            f" typical one, reached {evidence.size('peer_peak_bytes')}.",
            f"The largest difference is in the tensors from {where}: {evidence.size('line_bytes')} against"
            f" {evidence.size('peer_line_bytes')}.",
            *filter(None, [how, _OCCASIONS.get(worst["occasion"])]),
        ],
        facts=evidence.facts("rank peer_rank excess_bytes peak_bytes peer_peak_bytes line_bytes peer_line_bytes"),
        bytes=worst["excess_bytes"],
        fix=fix,
        question=f"compare rank {worst['rank']} and rank {peer}",
        explained_by=("leak", "gc_retained", "stale_checkpoint", "unused_graph", "spike", "unsharded_state"),
    )
