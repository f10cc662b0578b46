"""A model goes on training in eval mode, which turns its activation checkpointing off."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.text import words

_FIX = "call model.train() after each evaluation, to return to training mode"


@rule("eval_mode", "module", only_if=["_raw_modes WHERE NOT training"])
def find(evidence: Evidence, worst: Row) -> Finding:
    return evidence.finding(
        severity="warning",
        title=f"{evidence.ranks_and('need')} another {evidence.amount('extra_bytes')}, because eval mode turned off"
        " activation checkpointing",
        details=[
            f"From step {worst['step']} on, {worst['module']} trains in eval mode and nothing is recomputed.",
            f"Earlier steps peaked at {evidence.size('usual_bytes')}, and these need at least"
            f" {evidence.size('peak_bytes')}.",
        ],
        labels={"Peak at": words.call_site(worst)},
        bytes=worst["extra_bytes"],
        facts=evidence.facts("module step extra_bytes usual_bytes peak_bytes"),
        fix=_FIX,
        saves_bytes=worst["extra_bytes"],
        question=evidence.on_rank(f"top allocations on {worst['device']} in step {worst['step']}"),
    )
