"""A model goes on training in eval mode, in which it no longer checkpoints its activations."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding
from memtrace_analysis.findings.kinds import _sites
from memtrace_analysis.text.units import format_size

FIX = "call model.train() after each evaluation, to return to training mode"


def find(case: Case) -> Iterator[Finding]:
    if not case.has("_raw_modes WHERE NOT training"):
        return
    for rows, sql in case.evidence("eval_mode").grouped("module"):
        worst = rows[0]
        yield _sites.finding(
            rows,
            sql,
            "extra_bytes",
            f"top allocations on {worst['device']} in step {worst['step']}",
            kind="eval_mode",
            severity="warning",
            title=f"{_sites.subject_and_verb(rows, 'needs', 'need')} another {_sites.amount_on(rows, 'extra_bytes')},"
            " because eval mode stopped activation checkpointing",
            details=[
                f"From step {worst['step']} on, {worst['module']} trains in eval mode and nothing is recomputed.",
                f"Earlier steps stayed within {format_size(worst['usual_bytes'])}, and these need at least"
                f" {format_size(worst['peak_bytes'])}.",
            ],
            labelled=[("Peak at", _sites.made_by(worst))],
            fix=FIX,
            saves_bytes=worst["extra_bytes"],
        )
