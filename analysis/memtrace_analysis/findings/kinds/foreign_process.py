"""Another job holds memory on this job's GPU."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Subject
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_size


def find(case: Case) -> Iterator[Finding]:
    evidence = case.evidence(
        "foreign_process",
        every_rank_is_here=not case.database.run.missing_ranks,
    )
    if not (rows := evidence.rows):
        return
    worst, held = rows[0], words.total(rows, "foreign_bytes")
    ranks = sorted({rank for row in rows for rank in row["ranks"]})
    gpu = worst["device"] if worst["gpu_index"] is None else f"GPU {worst['gpu_index']}"
    gpu += f" of {worst['host']}" if len({process.host for process in case.database.run.processes}) > 1 else ""
    share = f"{format_size(worst['foreign_bytes'])} of the {format_size(worst['total_bytes'])} on {gpu}"
    if pids := worst["pids"]:
        processes = f"{words.either(pids, 'process', 'processes')} {words.listed(map(str, pids))}"
        detail = f"NVML lists {processes}, which this launch did not start, with {share}."
        fix = f"see what that is with `ps -fp {pids[0]}` and end it if it is left over, or choose a free GPU"
    else:
        detail = f"{share} was in use before the job began, and NVML names no process here that explains it."
        fix = "look for workers left over from an earlier run with `fuser -v /dev/nvidia*`, or choose a free GPU"
    holder = "Another job" if pids and worst["is_fault"] else "Something outside the job"
    yield Finding(
        kind="foreign_process",
        severity="warning" if worst["is_fault"] else "info",
        title=(
            f"{holder} holds {format_size(held)} on "
            f"{count(len(rows), 'GPU') if len(rows) > 1 else gpu}, which {words.who(ranks) if ranks else 'the job'} "
            f"{words.either(ranks, 'uses', 'use')}"
        ),
        details=[detail],
        ranks=ranks,
        device=worst["device"],
        bytes=held,
        fix=fix + " with CUDA_VISIBLE_DEVICES",
        evidence_sql=evidence.sql(),
        question=f"breakdown of {worst['device']}",
        subjects=[Subject(process_id, row["device"]) for row in rows for process_id in row["process_ids"]],
    )
