"""Under DataParallel, one GPU carries the gathered outputs, the loss or the training state."""

from memtrace_analysis.findings import Evidence, Finding, Row, entries, rule
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

_USES_DATA_PARALLEL = "_stacks WHERE contains(origins::VARCHAR, 'data_parallel')"


@rule("data_parallel_imbalance", "cause", only_if=[_USES_DATA_PARALLEL])
def find(evidence: Evidence, worst: Row) -> Finding:
    """The figures are those of the worst process."""
    parts = [row for row in evidence.rows if row["process_id"] == worst["process_id"]]
    blamed = next(row for row in parts if row["part_of"] == worst["cause"])
    if worst["cause"] == "outputs":
        why = f"DataParallel gathers the outputs of all {worst['gpus']} replicas there, and the loss runs on them."
        fix = (
            "compute the loss inside the model's forward, so that each replica returns one number, and take the mean "
            "of those; or use DistributedDataParallel"
        )
    else:
        why = "DataParallel keeps the gradients and the optimizer's state on the GPU that has the parameters."
        fix = "to spread them over the GPUs, use FSDP's fully_shard with a process for each GPU; DataParallel cannot"
    ranks = words.ranks_of(evidence.rows)
    return evidence.finding(
        severity="warning" if worst["cause"] == "outputs" else "info",
        title=f"Under DataParallel, {worst['device']} peaks at {evidence.size('peak_bytes')},"
        f" {evidence.size('excess_bytes')} above the other {'GPU' if worst['gpus'] == 2 else 'GPUs'}",
        details=[why, f"The same happens on {words.who(ranks)}."] if len(ranks) > 1 else [why],
        labels={words.capitalised(row["part"]): _part(row) for row in parts},
        facts=evidence.facts("cause gpus peak_bytes excess_bytes", parts=entries(parts, "part bytes file line")),
        bytes=worst["excess_bytes"],
        file=blamed["file"],
        line=blamed["line"],
        fix=fix,
        question=f"top allocations on {worst['device']}",
    )


def _part(row: Row) -> str:
    source = f" from {words.where(row)}" if row["file"] and row["part"] != "other" else ""
    return f"{format_size(row['bytes'])}{source}{'' if row['at_peak'] else ', though not at the peak'}"
