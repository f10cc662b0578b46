"""A sharded model holds whole parameters or gradients."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

# What is whole, why, and the fix.
_CAUSES = {
    "state_dict": (
        "a full state dict",
        "Every parameter is gathered onto the device, and all stay until the last has arrived.",
        "save the shards with torch.distributed.checkpoint, or gather to rank 0's CPU with "
        "get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=True))",
    ),
    "one_unit": (
        "whole parameters",
        "Only the root module is sharded, so all its parameters are gathered at once.",
        "call fully_shard on each layer before the root; FullyShardedDataParallel takes an auto_wrap_policy for that",
    ),
    "not_resharded": (
        "whole parameters",
        "They stay gathered from the forward pass to the backward pass, which saves communication.",
        "pass reshard_after_forward=True to fully_shard, and shard every large layer",
    ),
    "gradients": (
        "whole gradients",
        "Gradients are not reduced, and so not sharded, while their synchronisation is off.",
        "accumulate with synchronisation on: remove set_requires_gradient_sync(False) or no_sync()",
    ),
}
_SHARDED = "models WHERE wrapper = 'fsdp' OR process_id IN (SELECT process_id FROM _sites WHERE origin = 'dtensor')"


def find(case: Case) -> Iterator[Finding]:
    if not case.has(_SHARDED):
        return
    for rows, sql in case.evidence("unsharded_state").grouped("cause"):
        yield _finding(rows, sql)


def _finding(rows: list[Row], sql: str) -> Finding:
    worst, ranks = rows[0], words.ranks_of(rows)
    what, reason, fix = _CAUSES[worst["cause"]]
    failed = any(row["failed"] for row in rows)
    if worst["device"] == "cpu" and worst["cause"] == "state_dict":
        fix = "save the shards with torch.distributed.checkpoint"
    return Finding(
        kind="unsharded_state",
        severity="info" if worst["cause"] == "not_resharded" and not failed else "warning",
        title=(
            f"The model is sharded, but {words.whose(rows)} {words.either(words.actors(rows), 'holds', 'each hold')} "
            f"{words.size_range(row['held_bytes'] for row in rows)} of {what} "
            f"{'when memory runs out' if failed else 'at the peak'}"
        ),
        details=[f"The whole model takes {format_size(worst['whole_bytes'])}.", reason],
        labelled=[("Allocated by", words.where(worst))] if worst["file"] else [],
        ranks=ranks,
        device=worst["device"],
        bytes=worst["held_bytes"],
        file=worst["file"],
        line=worst["line"],
        fix=fix,
        evidence_sql=sql,
        question=f"top allocations on {worst['device']} on rank {worst['rank']}"
        + (" at the failure" * worst["failed"]),
        subjects=[Subject(row["process_id"], row["device"]) for row in rows],
    )
