"""Forward passes save activations, and no backward follows."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.findings.kinds import _keepers
from memtrace_analysis.text import units, words
from memtrace_analysis.whatif.changes import fixes


@rule("unused_graph", "file", "line", "is_fault", only_if=["_unused_activations WHERE is_model"])
def find(evidence: Evidence, worst: Row) -> Finding:
    passes = units.count(worst["passes"], "forward pass")
    details = [f"{passes} ran with autograd on, and a pass saves about {evidence.size('pass_bytes')} of activations."]
    if worst["held_bytes"] >= 3 * worst["pass_bytes"]:
        details.append("They pile up, because a result that is kept, such as a loss in a list or sum, keeps its graph.")
    if worst["at_peak_bytes"]:
        details.append(f"They were {evidence.size('at_peak_bytes')} of the {evidence.size('peak_bytes')} peak.")
    fix = "run these passes under torch.no_grad() or torch.inference_mode(); model.eval() does not turn autograd off"
    if worst["with_training"]:
        fix = "run this pass under torch.no_grad(); detaching its result comes too late to save the memory"
    finding = evidence.finding(
        severity="warning" if worst["is_fault"] else "info",
        title=f"{evidence.ranks_and('keep')} {evidence.amount('held_bytes')} for a backward pass that never runs",
        details=details,
        labels={"Called at": words.call_site(worst)},
        facts=evidence.facts("held_bytes passes pass_bytes at_peak_bytes peak_bytes"),
        bytes=worst["held_bytes"],
        fix=fix,
        replayed_fix=fixes.no_grad,
        question=evidence.on_rank(f"top allocations on {worst['device']} in forward"),
        explained_by=("rpc_retained",) if worst["is_fault"] else ("rpc_retained", "leak"),
    )
    return _keepers.with_keeper(evidence, finding)
