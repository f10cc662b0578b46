"""Tensors wait for the cycle collector."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding
from memtrace_analysis.findings.kinds import _keepers, _sites
from memtrace_analysis.text import units
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif.changes import cures


def find(case: Case) -> Iterator[Finding]:
    if not case.has("_summary_site_frees WHERE _freed_in(freed_in) = 'gc'"):
        return
    for rows, sql in case.evidence("gc_retained").grouped("file", "line"):
        worst = rows[0]
        blocks, peak = units.count(worst["waiting_blocks"], "block"), format_size(worst["peak_bytes"])
        collected = format_size(worst["collected_bytes"])
        finding = _sites.finding(
            rows,
            sql,
            "waiting_bytes",
            "what does gc free",
            kind="gc_retained",
            severity="warning",
            title=f"{_sites.subject_and_verb(rows, 'holds', 'hold')} {_sites.amount_on(rows, 'waiting_bytes')}"
            " that only the cycle collector frees",
            details=[
                f"{blocks} had piled up at the peak of {peak}, and collections freed {collected} in all.",
                "An object that holds them is in a reference cycle, and the collector counts objects, not bytes.",
            ],
            labelled=[("Allocated by", _sites.made_by(worst))],
            fix="break the cycle (an object that refers to itself, a closure, a stored exception) with del or a"
            " weakref, or else call gc.collect() after every step",
            cure=cures.let_go,
        )
        yield _keepers.with_keeper(case, finding)
