"""Memory that the caching allocator holds and cannot use: in split segments, on busy streams or in private pools."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row
from memtrace_analysis.findings.kinds import _sites
from memtrace_analysis.findings.kinds._oom_fixes import WAIT_INSTEAD
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif import advice

SHARE_A_POOL = (
    "pad the inputs to a few fixed sizes, and capture the graphs into one pool with torch.cuda.graph(pool=...)"
)


def find(case: Case) -> Iterator[Finding]:
    if case.has("_raw_ooms"):
        yield from (_at_an_oom(case, *group) for group in case.evidence("fragmentation").grouped("is_fatal"))
    if case.has("_summary_frees WHERE kind = _kind('free_deferred')"):
        for rows, sql in case.evidence("fragmentation", "by_streams").grouped("file", "line"):
            yield _waiting_for_streams(rows, sql)
    if case.has("_summary_segment_events WHERE pool > 0"):
        for rows, sql in case.evidence("fragmentation", "by_pools").grouped("file", "line"):
            yield _in_private_pools(rows, sql)


def _at_an_oom(case: Case, rows: list[Row], sql: str) -> Finding:
    worst, saves = rows[0], None
    details = [f"That would have made room for the {format_size(worst['requested_bytes'])} that failed."]
    pins = [f"{_sites.holding(pin)}, stranding {format_size(pin['free_bytes'])}" for pin in worst["pins"] or ()]
    if (worst["private_free_bytes"] or 0) > worst["cached_bytes"] / 2:
        details.append(
            f"{format_size(worst['private_free_bytes'])} of it is in private pools, which nothing else can use."
        )
        fix = "capture CUDA graphs into one shared pool, and delete the graphs and MemPools that are no longer needed"
    else:
        details.append("A segment goes back to the driver only when every block in it is free.")
        if (worst["other_stream_free_bytes"] or 0) > worst["cached_bytes"] / 2:
            details.append(f"{format_size(worst['other_stream_free_bytes'])} of it is kept for other streams.")
        elif worst["largest_free_bytes"] is not None:
            details.append(f"The largest free piece was {format_size(worst['largest_free_bytes'])}.")
        fix = "allocate the tensors that pin the segments before the large temporary ones"
        predictor = case.predictor(worst["process_id"], worst["device"], worst)
        if setting := predictor and advice.better_setting(predictor):
            fix, saves = f"{setting.text}, or {fix}", setting.saves
    return _sites.finding(
        rows,
        sql,
        "cached_bytes",
        "fragmentation",
        kind="fragmentation",
        severity="warning" if worst["is_fatal"] else "info",
        title=f"{_cached(rows, 'cached_bytes')} that was of no use when memory ran out",
        details=details,
        labelled=list(_sites.rows_under("Pinned by", pins)),
        fix=fix,
        saves_bytes=saves,
    )


def _waiting_for_streams(rows: list[Row], sql: str) -> Finding:
    reserved, allocated = (format_size(rows[0][f"peak_{name}_bytes"]) for name in ("reserved", "allocated"))
    return _sites.finding(
        rows,
        sql,
        "waiting_bytes",
        "fragmentation",
        kind="fragmentation",
        severity="info",
        title=f"{_cached(rows, 'waiting_bytes')} for freed tensors that waited on another stream",
        details=[
            "A tensor marked with record_stream is not reused until the other stream catches up.",
            f"The allocator reserved {reserved}, though tensors never took more than {allocated}.",
        ],
        labelled=[("Allocated by", _sites.made_by(rows[0]))],
        fix=WAIT_INSTEAD,
    )


def _in_private_pools(rows: list[Row], sql: str) -> Finding:
    pools, size = rows[0]["pools"], format_size(rows[0]["pool_bytes"])
    return _sites.finding(
        rows,
        sql,
        "pool_free_bytes",
        "fragmentation",
        kind="fragmentation",
        severity="info",
        title=f"{_cached(rows, 'pool_free_bytes')} in private pools, such as those of CUDA graphs",
        details=[f"There are {pools:,} pools, of {size} in all, and none can lend to another."],
        labelled=[("Reserved at", _sites.made_by(rows[0]))],
        fix=SHARE_A_POOL,
        explained_by=("leak",),
    )


def _cached(rows: list[Row], column: str) -> str:
    return f"{_sites.subject_and_verb(rows, 'cached', 'cached')} {_sites.amount_on(rows, column)}"
