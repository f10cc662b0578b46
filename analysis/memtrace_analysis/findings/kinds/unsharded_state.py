"""A sharded model holds unsharded parameters or gradients."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.text import words

# By `cause`: what is unsharded, why, and the fix.
_CAUSES = {
    "state_dict": (
        "a full state dict",
        "Every parameter is gathered onto the device, and all of them stay until the last has arrived.",
        "save the shards with torch.distributed.checkpoint, or gather to rank 0's CPU with "
        "get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=True))",
    ),
    "one_unit": (
        "unsharded parameters",
        "Only the root module is sharded, so all its parameters are gathered at once.",
        "call fully_shard on each layer before the root; FullyShardedDataParallel takes an auto_wrap_policy for that",
    ),
    "not_resharded": (
        "unsharded parameters",
        "They stay gathered from the forward pass to the backward pass, which saves communication.",
        "pass reshard_after_forward=True to fully_shard, and shard every large layer",
    ),
    "gradients": (
        "unsharded gradients",
        "Gradients are not reduced, and so not sharded, while their synchronisation is off.",
        "accumulate with synchronisation on: remove set_requires_gradient_sync(False) or no_sync()",
    ),
}


@rule("unsharded_state", "cause", only_if=["_sharded_models"])
def find(evidence: Evidence, worst: Row) -> Finding:
    rows, (what, why, fix) = evidence.rows, _CAUSES[worst["cause"]]
    failed = any(row["failed"] for row in rows)
    if worst["device"] == "cpu" and worst["cause"] == "state_dict":
        fix = "save the shards with torch.distributed.checkpoint"
    question = evidence.on_rank(f"top allocations on {worst['device']}")
    return evidence.finding(
        severity="info" if worst["cause"] == "not_resharded" and not failed else "warning",
        title=f"The model is sharded, but {words.whose(rows)} {words.either(rows, 'holds', 'each hold')}"
        f" {words.size_range(row['held_bytes'] for row in rows)} of {what}"
        f" {'when memory runs out' if failed else 'at the peak'}",
        details=[f"The whole model takes {evidence.size('whole_bytes')}.", why],
        labels={"Allocated at": words.where(worst)},
        facts=evidence.facts("cause held_bytes whole_bytes"),
        bytes=worst["held_bytes"],
        fix=fix,
        question=f"{question} at the failure" if worst["failed"] else question,
    )
