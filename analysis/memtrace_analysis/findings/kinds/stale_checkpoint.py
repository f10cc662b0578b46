"""Tensors from torch.load stay live in training without being model or optimizer state."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding
from memtrace_analysis.findings.kinds import _keepers, _sites
from memtrace_analysis.text import units, words
from memtrace_analysis.whatif.changes import cures


def find(case: Case) -> Iterator[Finding]:
    if not case.has("_stacks WHERE list_contains(origins, 'torch.load')"):
        return
    evidence = case.evidence("stale_checkpoint")
    for rows, sql in evidence.grouped("file", "line", "is_aside"):
        worst = rows[0]
        until = f"{units.count(worst['steps'], 'step')} later" if worst["steps"] else "when memory ran out"
        elsewhere = "" if worst["device"] == "cpu" else ', or load it with map_location="cpu"'
        finding = _sites.finding(
            rows,
            sql,
            "stale_bytes",
            f"top allocations on {worst['device']} from torch.load",
            kind="stale_checkpoint",
            severity="info" if worst["is_aside"] else "warning",
            title=f"{_sites.subject_and_verb(rows, 'keeps', 'keep')} a loaded checkpoint of"
            f" {_sites.amount_on(rows, 'stale_bytes')}",
            details=[f"Its tensors were still live {until}, and are neither parameters nor optimizer state."],
            labelled=[("Loaded at", words.where(worst) or "an unknown line")],
            fix=f"del the checkpoint, and any state dict taken from it, after load_state_dict{elsewhere}",
            cure=cures.drop_before_running,
            explained_by=("stray_context",),
        )
        yield _keepers.with_keeper(case, finding)
