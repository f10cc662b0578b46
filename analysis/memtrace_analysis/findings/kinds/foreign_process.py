"""Another job holds memory on this job's GPU."""

from collections.abc import Iterator

from memtrace_analysis.findings import Context, Evidence, Finding
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_size


def find(context: Context) -> Iterator[Finding]:
    evidence = Evidence.query(context, "foreign_process", every_rank_is_here=not context.run.missing_ranks)
    if not (rows := evidence.rows):
        return
    worst, held, ranks = rows[0], words.total(rows, "foreign_bytes"), words.ranks_of(rows)
    gpu = worst["device"] if worst["gpu_index"] is None else f"GPU {worst['gpu_index']}"
    if len({process.host for process in context.run.processes}) > 1:
        gpu += f" of {worst['host']}"
    share = f"{evidence.size('foreign_bytes')} of the {evidence.size('total_bytes')} on {gpu}"
    if pids := worst["pids"]:
        processes = f"{'process' if len(pids) == 1 else 'processes'} {words.listed(map(str, pids))}"
        detail = f"NVML lists {processes}, which this job did not start, as using {share}."
        fix = f"see what that is with `ps -fp {pids[0]}` and end it if it is left over"
    else:
        detail = f"{share} was in use before the job began, and NVML lists no process that explains it."
        fix = "look for workers left over from an earlier run with `fuser -v /dev/nvidia*`"
    other = "Another job" if pids and worst["is_fault"] else "Something outside the job"
    yield evidence.finding(
        severity="warning" if worst["is_fault"] else "info",
        title=f"{other} holds {format_size(held)} on {count(len(rows), 'GPU') if len(rows) > 1 else gpu},"
        f" which {words.who(ranks) if ranks else 'the job'} {'use' if len(ranks) > 1 else 'uses'}",
        details=[detail],
        facts=evidence.facts("gpu_index pids foreign_bytes total_bytes", gpus=len(rows)),
        bytes=held,
        fix=f"{fix}, or choose a free GPU with CUDA_VISIBLE_DEVICES",
        question=f"breakdown of {worst['device']}",
    )
