"""Under DataParallel, one GPU carries the gathered outputs, the loss or the training state."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

_LEAST_SHARE = 0.25  # of the excess, for the outputs to take the blame
_OUTPUTS = ("gathered outputs", "loss")
_STATE = ("gradients", "optimizer state")


def find(case: Case) -> Iterator[Finding]:
    if not case.has("_stacks WHERE contains(origins::VARCHAR, 'data_parallel')"):
        return
    evidence = case.evidence("data_parallel_imbalance")
    processes = [rows for rows, _ in evidence.grouped("process_id")]
    for severity, parts in (("warning", _OUTPUTS), ("info", _STATE)):
        if alike := [rows for rows in processes if _explains(rows, parts)]:
            yield _finding(alike, parts, severity, evidence.sql(process_id=alike[0][0]["process_id"]))
            processes = [rows for rows in processes if not _explains(rows, parts)]


def _explains(rows: list[Row], parts: tuple[str, ...]) -> bool:
    held = sum(row["bytes"] for row in rows if row["part"] in parts and row["at_peak"])
    return bool(held >= _LEAST_SHARE * rows[0]["excess_bytes"])


def _finding(processes: list[list[Row]], parts: tuple[str, ...], severity: str, sql: str) -> Finding:
    """The figures are those of the worst process."""
    rows = processes[0]
    worst, blamed = rows[0], next(row for row in rows if row["part"] in parts)
    device, ranks = worst["device"], words.ranks_of(rows[0] for rows in processes)
    if parts == _OUTPUTS:
        reason = f"DataParallel gathers the outputs of all {worst['gpus']} replicas there, and the loss runs on them."
        fix = (
            "compute the loss inside the model's forward, so that each replica returns one number, and take the mean "
            "of those; or use DistributedDataParallel"
        )
    else:
        reason = "DataParallel keeps the gradients and the optimizer's state on the GPU that has the parameters."
        fix = "DataParallel cannot spread these; fully_shard can, with a process for each GPU"
    return Finding(
        kind="data_parallel_imbalance",
        severity=severity,
        title=(
            f"Under DataParallel, {device} peaks at {format_size(worst['peak_bytes'])}, "
            f"{format_size(worst['excess_bytes'])} above the other {'GPU' if worst['gpus'] == 2 else 'GPUs'}"
        ),
        details=[reason, *([f"The same holds on {words.who(ranks)}."] if len(ranks) > 1 else [])],
        labelled=[(words.capitalised(row["part"]), _part(row)) for row in rows],
        ranks=ranks,
        device=device,
        bytes=worst["excess_bytes"],
        file=blamed["file"],
        line=blamed["line"],
        fix=fix,
        evidence_sql=sql,
        question=f"top allocations on {device}",
        subjects=[Subject(rows[0]["process_id"], rows[0]["device"]) for rows in processes],
    )


def _part(row: Row) -> str:
    source = f" from {words.where(row)}" if row["file"] and row["part"] != "other" else ""
    return f"{format_size(row['bytes'])}{source}{'' if row['at_peak'] else ', at other times than the peak'}"
