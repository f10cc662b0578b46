"""Parameters that are in no optimizer still require a gradient."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.findings.kinds import _keepers
from memtrace_analysis.text import units, words
from memtrace_analysis.whatif.changes import fixes

_FIX = "freeze the parameters that are not trained with requires_grad_(False), or give them to the optimizer"


@rule("unused_gradients", "file", "line", only_if=["_raw_idle_parameters"])
def find(evidence: Evidence, worst: Row) -> Finding:
    owners = set(worst["owners"])
    finding = evidence.finding(
        severity="warning",
        title=f"{evidence.ranks_and('hold')} {evidence.amount('gradient_bytes')} in gradients that no optimizer uses",
        details=[
            f"They belong to {units.count(len(owners), 'parameter')} that no optimizer was given, so they are computed"
            f" in every step and never used or cleared. The peak is {evidence.size('peak_bytes')}."
        ],
        labels={"Parameters": words.listed(map(words.module_pattern, worst["owners"]))},
        facts=evidence.facts("gradient_bytes peak_bytes", parameters=len(owners)),
        bytes=worst["gradient_bytes"],
        fix=_FIX,
        replayed_fix=lambda history, _: fixes.freeze(history, owners),
        question=evidence.on_rank(f"top allocations of gradients on {worst['device']} by module"),
    )
    return _keepers.with_keeper(evidence, finding)
