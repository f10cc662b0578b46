"""/dev/shm ran out, or nearly."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding
from memtrace_analysis.findings.kinds import _sites
from memtrace_analysis.findings.kinds.host_growth import busiest_loader
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size


def find(case: Case) -> Iterator[Finding]:
    if not case.has("_raw_host_limits"):
        case.cannot_check("shm_pressure", "the trace has no samples of host memory")
    evidence = case.evidence("shm_pressure")
    if not evidence.rows:
        return
    rows, sql = evidence.grouped("is_fatal")[0]
    worst = rows[0]
    total, used = format_size(worst["shm_total_bytes"]), format_size(worst["shm_used_bytes"])
    title = f"/dev/shm on {worst['host']} reached {used} of its {total}"
    details = ["When it is full, a process that shares a tensor fails, or dies of a bus error."]
    if worst["is_fatal"]:
        title = f"{_sites.subject_and_verb(rows, 'ran', 'ran')} out of shared memory"
        details = (
            [f"/dev/shm holds {total}, and the fullest sample showed {used} in use."]
            if worst["shm_total_bytes"]
            else []
        )
    fix = "enlarge /dev/shm (docker run --shm-size, or in Kubernetes an emptyDir with medium: Memory)"
    place = {"file": worst["exit_file"], "line": worst["exit_line"]}
    if loader := busiest_loader(case, worst["process_id"]):
        batches = (loader["workers"] or 1) * (loader["prefetch_factor"] or 1)
        details.append(f"The DataLoader's workers pass their batches through it, up to {batches} at once.")
        fix += ", or lower the batch size, num_workers or prefetch_factor"
        place = place if worst["is_fatal"] and place["file"] else loader
    yield _sites.finding(
        rows,
        sql,
        "shm_total_bytes" if worst["is_fatal"] else "shm_used_bytes",
        "host memory",
        kind="shm_pressure",
        severity="error" if worst["is_fatal"] else "warning",
        title=title,
        details=details,
        labelled=[("At", words.where(place))] if place["file"] else [],
        device="cpu",
        file=place["file"],
        line=place["line"],
        fix=fix,
        failed_ns=worst["last_seen_ns"] if worst["is_fatal"] else None,
    )
