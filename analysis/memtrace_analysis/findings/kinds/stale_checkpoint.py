"""Tensors from torch.load stay live in training without being model or optimizer state."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.findings.kinds import _keepers
from memtrace_analysis.text import units, words
from memtrace_analysis.whatif.changes import fixes


@rule("stale_checkpoint", "file", "line", "is_offloaded", only_if=["_stacks WHERE 'torch.load' IN origins"])
def find(evidence: Evidence, worst: Row) -> Finding:
    until = f"{units.count(worst['steps'], 'step')} later" if worst["steps"] else "when memory ran out"
    elsewhere = "" if worst["device"] == "cpu" else ', or load it with map_location="cpu"'
    finding = evidence.finding(
        severity="info" if worst["is_offloaded"] else "warning",
        title=f"{evidence.ranks_and('keep')} a loaded checkpoint file in memory, {evidence.amount('stale_bytes')}",
        details=[f"Its tensors were still live {until}, and are neither parameters nor optimizer state."],
        labels={"Loaded at": words.call_site(worst)},
        facts=evidence.facts("stale_bytes steps"),
        bytes=worst["stale_bytes"],
        fix=f"del what torch.load returned, and any state dict taken from it, after load_state_dict{elsewhere}",
        replayed_fix=fixes.free_before_forward,
        question=evidence.on_rank(f"top allocations on {worst['device']} from torch.load"),
        explained_by=("stray_context",),
    )
    return _keepers.with_keeper(evidence, finding)
