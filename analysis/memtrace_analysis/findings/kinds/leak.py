"""A site's live bytes or live blocks keep growing."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.findings.kinds import _sites
from memtrace_analysis.findings.kinds.fragmentation import SHARE_A_POOL
from memtrace_analysis.text import units, words
from memtrace_analysis.text.units import format_size

_FAR_OFF_STEPS = 10**7
_FAR_OFF_SECONDS = 30 * 86_400
_SCALAR_BYTES = 512  # the least that the caching allocator hands out


def find(case: Case) -> Iterator[Finding]:
    if not case.has("_leak_evidence WHERE sufficient"):
        case.note("The trace covers too few iterations for a slow leak to show.")
    if not case.has("_growth"):
        return
    for rows, sql in case.evidence("leak").grouped("file", "line"):
        worst = rows[0]
        lines = [
            line for line in worst["lines"] if line is worst["lines"][0] or line["bytes"] >= worst["growth_bytes"] / 100
        ]
        labelled = list(_sites.rows_under("Kept", map(_sites.holding, lines)))
        if worst["graph_end"] and len(worst["site_ids"]) > 1:
            labelled.append(("Graph ends in", _sites.made_by(worst["graph_end"])))
        # A graph's nodes are host memory, wherever its tensors are.
        on_host = [Subject(row["process_id"], "cpu") for row in rows if row["graph_end"] and row["heap_growth_bytes"]]
        yield _sites.finding(
            rows,
            sql,
            "growth_bytes",
            "leaks",
            kind="leak",
            severity="warning",
            title=f"{_sites.subject_and_verb(rows, 'leaks', 'leak')} {_pace(worst)} on {_sites.place(rows)}",
            details=list(_details(case, rows)),
            labelled=labelled,
            fix=_fix(worst),
            subjects=_sites.subjects_of(rows) + on_host,
            explained_by=("rpc_retained",),
        )


def _pace(leak: Row) -> str:
    if leak["bytes_per_step"] is not None:
        return f"{format_size(leak['bytes_per_step'])} a step"
    return "memory" if leak["bytes_per_second"] is None else f"{format_size(leak['bytes_per_second'])} a second"


def _details(case: Case, rows: list[Row]) -> Iterator[str]:
    leak = rows[0]
    blocks = f" and {units.count(leak['growth_blocks'], 'block')}" if leak["growth_blocks"] else ""
    span = "" if leak["bytes_per_step"] is None else f" from step {leak['first_step']} to step {leak['last_step']}"
    growth = format_size(leak["growth_bytes"])
    yield f"{_sites.quoted(rows)} grew by {growth}{blocks}{span}, with no sign of levelling off."
    if leak["pools"]:
        pooled = format_size(leak["pool_bytes"])
        yield f"It also has {leak['pools']:,} private pools, such as CUDA graphs', of {pooled} in all."
    elif leak["graph_end"] and leak["heap_growth_bytes"]:
        yield f"Host memory grew by {format_size(leak['heap_growth_bytes'])} too, as it does when graphs are kept."
    elif outlook := _outlook(leak):
        yield outlook
    if leak["lines"][0]["grows"] == "blocks":
        yield "The line that allocates a tensor need not be the one that keeps it."
    collector = case.facts(leak["process_id"]).get("gc")
    if isinstance(collector, dict) and collector.get("enabled") is False:
        yield "The cycle collector is disabled, so a reference cycle would be enough to keep them."


def _outlook(leak: Row) -> str | None:
    steps, seconds = leak["steps_left"], leak["seconds_left"]
    memory = "the GPU" if leak["device"].startswith("cuda") else "host memory"
    if steps is not None:
        if steps > _FAR_OFF_STEPS:
            return None
        return f"At this pace {memory} is full " + (
            f"in about {units.count(steps, 'more step')}." if steps else "within a step."
        )
    if seconds is None or seconds > _FAR_OFF_SECONDS:
        return None
    return f"At this pace {memory} is full in about {units.format_duration(seconds * 1e9)}."


def _fix(leak: Row) -> str:
    top = leak["lines"][0]
    if leak["pools"]:
        return SHARE_A_POOL
    if top["grows"] == "size":
        return (
            "this tensor is replaced by a longer one again and again: keep only its recent part, or reduce it as you go"
        )
    if top["builds_graph"]:
        kept = words.where(leak["graph_end"])
        return (
            f"find the list, total or attribute that keeps the result{f' of {kept}' if kept else ''}, and keep .item()"
            " there instead, or nothing: a tensor that requires grad keeps its whole graph"
        )
    if top["bytes"] <= _SCALAR_BYTES * top["blocks"]:
        return "find the list or dict that collects these small tensors, and keep .item() or a running total instead"
    return "find the list, dict or attribute that collects these tensors, and bound it, clear it, or keep a summary"
