"""An RPC worker holds memory for its callers' live RRefs or autograd contexts."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_size


@rule("rpc_retained", "caller_file", "caller_line", only_if=["_raw_rpc_state"])
def find(evidence: Evidence, worst: Row) -> Finding:
    held = words.total(evidence.rows, "held_bytes")
    request = {"file": worst["caller_file"], "line": worst["caller_line"]}
    callers = words.who(row["caller_rank"] for row in evidence.rows)
    if worst["kept_by"] == "rrefs":
        keepers, number = "RRefs", f"owned up to {count(worst['owned_rrefs'], 'RRef')}"
        why = "A value stays on its owner for as long as any process has an RRef to it."
        fix = "drop each RRef once it has been used, or keep what to_here() returns instead"
    else:
        keepers, number = "autograd contexts", f"had up to {count(worst['autograd_contexts'], 'context')} open"
        why = "An open context keeps its graph and gradients on every worker that it reached."
        fix = "give each step its own `with dist_autograd.context():` block, and let the block end"
    return evidence.finding(
        severity="warning",
        title=f"{evidence.ranks_and('hold')} {format_size(held)} on {worst['device']} for the {keepers} of {callers}",
        details=[
            f"Rank {worst['rank']} served {count(worst['requests'], 'request')} from one line, kept nearly all their "
            f"results, and {number}.",
            why,
        ],
        labels={
            "Requested by": f"{worst['function'] or 'a call'} at {words.where(request)} on {callers}",
            "Allocated at": words.where(worst),
        },
        facts=evidence.facts("requests owned_rrefs autograd_contexts"),
        bytes=held,
        fix=f"on {callers}, {fix}",
        kept_by=f"<{keepers} of {callers}>",  # they are in another process, which the worker's heap scan cannot see
        question="rpc",
        **request,
    )
