"""Forward passes save activations, and no backward follows."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row
from memtrace_analysis.findings.kinds import _keepers, _sites
from memtrace_analysis.text import units, words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif.changes import cures


def find(case: Case) -> Iterator[Finding]:
    if not case.has("_unused_activations WHERE is_model"):
        return
    for rows, sql in case.evidence("unused_graph").grouped("file", "line", "is_fault"):
        worst = rows[0]
        fix = (
            "run these passes under torch.no_grad() or torch.inference_mode(); model.eval() does not turn autograd off"
        )
        if worst["with_training"]:
            fix = "run this pass under torch.no_grad(); detaching its result comes too late to save the memory"
        finding = _sites.finding(
            rows,
            sql,
            "held_bytes",
            f"top allocations on {worst['device']} in forward",
            kind="unused_graph",
            severity="warning" if worst["is_fault"] else "info",
            title=f"{_sites.subject_and_verb(rows, 'saves', 'save')} {_sites.amount_on(rows, 'held_bytes')}"
            " for a backward pass that never comes",
            details=list(_details(worst)),
            labelled=[("Called at", words.where(worst) or "an unknown line")],
            fix=fix,
            cure=cures.save_nothing,
            explained_by=("rpc_retained",) if worst["is_fault"] else ("rpc_retained", "leak"),
        )
        yield _keepers.with_keeper(case, finding)


def _details(graphs: Row) -> Iterator[str]:
    passes = units.count(graphs["passes"], "forward pass")
    yield f"{passes} ran with autograd on, and a pass keeps about {format_size(graphs['pass_bytes'])} of activations."
    if graphs["held_bytes"] >= 3 * graphs["pass_bytes"]:
        yield "They pile up, because a result that is kept, such as a loss in a list or a total, keeps its graph."
    if graphs["at_peak_bytes"]:
        yield f"They were {format_size(graphs['at_peak_bytes'])} of the peak of {format_size(graphs['peak_bytes'])}."
