"""Memory that the caching allocator reserves and cannot use: in split segments, on busy streams or in private pools."""

from memtrace_analysis.findings import Context, Evidence, Finding, Row, entries, oom_step, rule
from memtrace_analysis.findings.finding import as_options
from memtrace_analysis.findings.kinds._oom_fixes import WAIT_INSTEAD
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif import advice

SHARE_A_POOL = (
    "pad the inputs to a few fixed sizes, and capture the graphs into one pool with torch.cuda.graph(pool=...)"
)


def find(context: Context) -> list[Finding]:
    return [*_at_an_oom(context), *_waiting_for_streams(context), *_in_private_pools(context)]


@rule("fragmentation", "is_fatal", only_if=["_raw_ooms"])
def _at_an_oom(evidence: Evidence, worst: Row) -> Finding | None:
    if worst["oom_id"] in oom_step.not_fragmented(evidence.context):
        return None
    request, setting = evidence.size("requested_bytes"), None
    details = [f"Together with the memory that was free, that would have been enough for the {request} that failed."]
    if (worst["private_free_bytes"] or 0) > worst["cached_bytes"] / 2:
        details.append(f"{evidence.size('private_free_bytes')} of it is in private pools, which nothing else can use.")
        fix = "capture CUDA graphs into one shared pool, and delete the graphs and MemPools that are no longer needed"
    else:
        details.append("The allocator can return a segment to the driver only when every block in it is free.")
        if (worst["other_stream_free_bytes"] or 0) > worst["cached_bytes"] / 2:
            details.append(f"{evidence.size('other_stream_free_bytes')} of it is cached for other streams.")
        elif worst["largest_free_bytes"] is not None:
            details.append(f"The largest free block was {evidence.size('largest_free_bytes')}.")
        fix = "allocate the long-lived tensors that keep these segments in use before the large temporary ones"
        predictor = evidence.context.predictor_at(worst)
        setting = advice.better_setting(predictor) if predictor else None
    blockers = [
        f"{words.allocations(each)}, which keeps {format_size(each['free_bytes'])} of free memory from being released"
        for each in worst["blockers"] or ()
    ]
    return evidence.finding(
        severity="warning" if worst["is_fatal"] else "info",
        title=f"{words.subject(evidence.rows)} ran out of memory with {evidence.amount('cached_bytes')} reserved"
        " but unallocated",
        details=details,
        labels={"Still live": blockers},
        facts=evidence.facts(
            "cached_bytes requested_bytes largest_free_bytes private_free_bytes other_stream_free_bytes",
            lines=entries(worst["blockers"], "op file line bytes blocks free_bytes"),
        ),
        bytes=worst["cached_bytes"],
        **as_options([*filter(None, [setting]), advice.Advice(fix)]),
        seen_ns=worst["ts_ns"],
        question=evidence.on_rank("fragmentation"),
    )


@rule("fragmentation/by_streams", "file", "line", only_if=["_summary_frees WHERE kind = _kind('free_deferred')"])
def _waiting_for_streams(evidence: Evidence, worst: Row) -> Finding:
    return evidence.finding(
        severity="info",
        title=f"{evidence.ranks_and('reserve')} {evidence.amount('waiting_bytes')} for freed tensors that another"
        " stream may still be using",
        details=[
            "The memory of a tensor marked with record_stream is not reused until the other stream catches up.",
            f"The allocator reserved {evidence.size('peak_reserved_bytes')}, though tensors never took more than"
            f" {evidence.size('peak_allocated_bytes')}.",
        ],
        labels={"Allocated by": words.call_site(worst)},
        facts=evidence.facts("waiting_bytes peak_reserved_bytes peak_allocated_bytes"),
        bytes=worst["waiting_bytes"],
        fix=WAIT_INSTEAD,
        question=evidence.on_rank("fragmentation"),
    )


@rule("fragmentation/by_pools", "file", "line", only_if=["_summary_segment_events WHERE pool > 0"])
def _in_private_pools(evidence: Evidence, worst: Row) -> Finding:
    return evidence.finding(
        severity="info",
        title=f"{evidence.ranks_and('leave')} {evidence.amount('pool_free_bytes')} unused in private memory pools,"
        " such as those of CUDA graphs",
        details=[f"There are {worst['pools']:,} pools, {evidence.size('pool_bytes')} in all, which share no memory."],
        labels={"Reserved at": words.call_site(worst)},
        facts=evidence.facts("pools pool_bytes pool_free_bytes"),
        bytes=worst["pool_free_bytes"],
        fix=SHARE_A_POOL,
        question=evidence.on_rank("fragmentation"),
        explained_by=("leak",),
    )
