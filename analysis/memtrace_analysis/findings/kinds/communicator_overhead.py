"""NCCL's buffers for many process groups take much of a GPU."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Subject
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

_TOO_MANY_REDUNDANT = 3  # a second group over the same ranks is the usual way to overlap two collectives


def find(case: Case) -> Iterator[Finding]:
    evidence = case.evidence("communicator_overhead")
    if not (rows := evidence.rows):
        return
    worst, ranks = rows[0], words.ranks_of(rows)
    each = words.size_range([worst["smallest_bytes"], worst["largest_bytes"]])
    details = [f"Each group that is used gets buffers of its own ({each}), outside PyTorch's allocator."]
    if worst["redundant_groups"]:
        details.append(
            f"{worst['redundant_groups']} of them ({format_size(worst['redundant_bytes'])}) "
            f"{'has' if worst['redundant_groups'] == 1 else 'have'} the same ranks as an earlier group."
        )
        fix = "create one group for each set of ranks and reuse it"
    else:
        fix = "call destroy_process_group(group) on groups that are no longer needed"
        if "NCCL_MAX_NCHANNELS" not in (case.facts(worst["process_id"]).get("settings") or ()):
            fix += ", or trade bandwidth for memory with a lower NCCL_MAX_NCHANNELS"
    yield Finding(
        kind="communicator_overhead",
        severity="warning" if worst["redundant_groups"] >= _TOO_MANY_REDUNDANT else "info",
        title=(
            f"NCCL holds {words.size_range(row['nccl_bytes'] for row in rows)} for {worst['groups']} process groups "
            f"on {words.either(words.actors(rows), 'the GPU of', 'each GPU of')} {words.whose(rows)}"
        ),
        details=details,
        labelled=[("First used by", words.where(worst))] if worst["file"] else [],
        ranks=ranks,
        device=worst["device"],
        bytes=worst["nccl_bytes"],
        file=worst["file"],
        line=worst["line"],
        fix=fix,
        evidence_sql=evidence.sql(),
        question=f"breakdown of {worst['device']}",
        subjects=[Subject(row["process_id"], row["device"]) for row in rows],
    )
