"""A rank peaks well above peers that do the same work."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

# Batches of varying length move a peak by tens of percent, which matters only on a large one.
_CAUSES = ("leak", "gc_retained", "stale_checkpoint", "unused_graph", "spike", "unsharded_state")
_DIFFERENCES = {
    "alone": (
        "which rank {peer} never allocates from",
        "shrink what {where} allocates, keep it off {device}, or share that work among the ranks",
    ),
    "larger": (
        "whose tensors are larger than on rank {peer}",
        "give the ranks inputs of equal size at {where}: the same batch size, and lengths that are capped or balanced",
    ),
    "more": (
        "whose tensors are no larger than on rank {peer}, but more of them are kept",
        "find what keeps the tensors from {where} on this rank alone, and drop them or move them to the CPU",
    ),
}
_OCCASIONS = {
    "in_setup": "That was before the first forward pass.",
    "rarely": "In most steps the two are level.",
}
_UNEQUAL = "_peaks GROUP BY gpu_id IS NULL HAVING max(peak_bytes) - min(peak_bytes) >= _imbalance_limits().least_bytes"


def find(case: Case) -> Iterator[Finding]:
    if not case.has(_UNEQUAL):
        return
    for rows, sql in case.evidence("rank_imbalance").grouped("file", "line"):
        yield _finding(rows, sql)


def _finding(rows: list[Row], sql: str) -> Finding:
    worst, ranks = rows[0], words.ranks_of(rows)
    names = {"peer": worst["peer_rank"], "where": words.where(worst) or "an unknown line", "device": worst["device"]}
    difference, fix = (text.format(**names) for text in _DIFFERENCES[worst["difference"]])
    return Finding(
        kind="rank_imbalance",
        severity="info" if all(row["occasion"] for row in rows) else "warning",
        title=(
            f"{words.capitalised(words.who(ranks))} {words.either(ranks, 'peaks', 'peak')} "
            f"{words.size_range(row['excess_bytes'] for row in rows)} above ranks that do the same work"
        ),
        details=[
            f"Rank {worst['rank']} reached {format_size(worst['peak_bytes'])} on {worst['device']}, and rank "
            f"{worst['peer_rank']}, a typical peer, {format_size(worst['peer_peak_bytes'])}.",
            f"The largest difference is {format_size(worst['line_bytes'])} against "
            f"{format_size(worst['peer_line_bytes'])} from {names['where']}, {difference}.",
            *filter(None, [_OCCASIONS.get(worst["occasion"])]),
        ],
        ranks=ranks,
        device=worst["device"],
        bytes=worst["excess_bytes"],
        file=worst["file"],
        line=worst["line"],
        fix=fix.replace("keep it off cpu, ", ""),
        evidence_sql=sql,
        question=f"compare rank {worst['rank']} and rank {worst['peer_rank']}",
        subjects=[Subject(row["process_id"], row["device"]) for row in rows],
        explained_by=_CAUSES,
    )
