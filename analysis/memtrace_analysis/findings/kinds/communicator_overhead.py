"""NCCL's buffers for many process groups take much of a GPU."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.text import words

_TOO_MANY_REDUNDANT = 3  # a second group over the same ranks is the usual way to overlap two collectives


@rule("communicator_overhead")
def find(evidence: Evidence, worst: Row) -> Finding:
    rows, redundant = evidence.rows, worst["redundant_groups"]
    each = words.size_range([worst["smallest_bytes"], worst["largest_bytes"]])
    details = [f"Each process group that is used gets its own NCCL buffers ({each}), outside PyTorch's allocator."]
    if redundant:
        have = "has" if redundant == 1 else "have"
        details.append(
            f"{redundant} of the groups ({evidence.size('redundant_bytes')}) {have} the same ranks as an earlier one."
        )
        fix = "create one group for each set of ranks and reuse it"
    else:
        fix = "call destroy_process_group(group) on groups that are no longer needed"
        if "NCCL_MAX_NCHANNELS" not in evidence.process.mapping("settings"):
            fix += ", or trade bandwidth for memory with a lower NCCL_MAX_NCHANNELS"
    return evidence.finding(
        severity="warning" if redundant >= _TOO_MANY_REDUNDANT else "info",
        title=f"NCCL holds {words.size_range(row['nccl_bytes'] for row in rows)} for {worst['groups']} process groups"
        f" on {words.either(rows, 'the GPU of', 'each GPU of')} {words.whose(rows)}",
        details=details,
        labels={"First used at": words.where(worst)},
        facts=evidence.facts("nccl_bytes groups smallest_bytes largest_bytes redundant_groups redundant_bytes"),
        bytes=worst["nccl_bytes"],
        fix=fix,
        question=f"breakdown of {worst['device']}",
    )
