"""An RPC worker holds memory for its callers' live RRefs or autograd contexts."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_size


def find(case: Case) -> Iterator[Finding]:
    if not any("rpc_state" in process.files for process in case.database.run.processes):
        return
    evidence = case.evidence("rpc_retained")
    for rows, sql in evidence.grouped("caller_file", "caller_line"):
        yield _finding(rows, sql)


def _finding(rows: list[Row], sql: str) -> Finding:
    worst, ranks, held = rows[0], words.ranks_of(rows), words.total(rows, "held_bytes")
    request = {"file": worst["caller_file"], "line": worst["caller_line"]}
    callers = words.who(row["caller_rank"] for row in rows)
    if worst["kept_by"] == "rrefs":
        keepers, number = "RRefs", f"owned up to {count(worst['owned_rrefs'], 'RRef')}"
        rule = "A value stays on its owner for as long as any process has an RRef to it."
        fix = "drop each RRef once it has been used, or keep what to_here() returns instead"
    else:
        keepers, number = "autograd contexts", f"had up to {count(worst['autograd_contexts'], 'context')} open"
        rule = "An open context keeps its graph and gradients on every worker that it reached."
        fix = "give each step its own `with dist_autograd.context():` block, and let the block end"
    return Finding(
        kind="rpc_retained",
        severity="warning",
        title=(
            f"{words.capitalised(words.who(ranks))} {words.either(ranks, 'holds', 'hold')} {format_size(held)} on "
            f"{worst['device']} for the {keepers} of {callers}"
        ),
        details=[
            f"Rank {worst['rank']} served {count(worst['requests'], 'request')} from one line, kept nearly all their "
            f"results, and {number}.",
            rule,
        ],
        labelled=[
            ("Requested by", f"{worst['function'] or 'a call'} at {words.where(request)} on {callers}"),
            *([("Allocated by", words.where(worst))] if worst["file"] else []),
        ],
        ranks=ranks,
        device=worst["device"],
        bytes=held,
        file=request["file"],
        line=request["line"],
        fix=f"on {callers}, {fix}",
        evidence_sql=sql,
        kept_by=f"<{keepers} of {callers}>",  # they are in another process, where no census of the worker reaches
        question="rpc",
        subjects=[Subject(row["process_id"], row["device"], site) for row in rows for site in row["site_ids"]],
    )
