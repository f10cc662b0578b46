"""/dev/shm ran out, or nearly."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.text import words


@rule("shm_pressure")
def find(evidence: Evidence, worst: Row) -> Finding:
    total, used = evidence.size("shm_total_bytes"), evidence.size("shm_used_bytes")
    title = f"/dev/shm on {worst['host']} reached {used} of its {total}"
    details = ["When it is full, a process that shares a tensor fails, or dies of a bus error."]
    if worst["is_fatal"]:
        title = f"{words.subject(evidence.rows)} ran out of shared memory"
        details = [f"/dev/shm has {total}, and at most {used} was seen in use."] if worst["shm_total_bytes"] else []
    fix = "enlarge /dev/shm (docker run --shm-size, or in Kubernetes an emptyDir with medium: Memory)"
    if worst["batches"] is not None:
        details.append(f"The DataLoader's workers pass their batches through it, up to {worst['batches']} at once.")
        fix += ", or lower the batch size, num_workers or prefetch_factor"
    return evidence.finding(
        severity="error" if worst["is_fatal"] else "warning",
        title=title,
        details=details,
        labels={"At": words.where(worst)},
        facts=evidence.facts("shm_total_bytes shm_used_bytes batches"),
        device="cpu",
        bytes=worst["shm_total_bytes"] if worst["is_fatal"] else worst["shm_used_bytes"],
        fix=fix,
        question=evidence.on_rank("host memory"),
        failed_ns=worst["last_seen_ns"] if worst["is_fatal"] else None,
    )
