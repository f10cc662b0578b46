"""Tensors in reference cycles stay alive until Python's garbage collector runs."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.findings.kinds import _keepers
from memtrace_analysis.text import units, words
from memtrace_analysis.whatif.changes import fixes


@rule("gc_retained", "file", "line", only_if=["_summary_site_frees WHERE _freed_in(freed_in) = 'gc'"])
def find(evidence: Evidence, worst: Row) -> Finding:
    finding = evidence.finding(
        severity="warning",
        title=f"{evidence.ranks_and('hold')} {evidence.amount('waiting_bytes')} that only Python's garbage collector"
        " frees",
        details=[
            f"{units.count(worst['waiting_blocks'], 'block')} had piled up at the {evidence.size('peak_bytes')} peak,"
            f" and the collector freed {evidence.size('collected_bytes')} over the run.",
            "An object that holds them is in a reference cycle, and the collector runs after a number of objects have"
            " been created, however much memory they hold.",
        ],
        labels={"Allocated by": words.call_site(worst)},
        facts=evidence.facts("waiting_bytes waiting_blocks collected_bytes peak_bytes"),
        bytes=worst["waiting_bytes"],
        fix="break the cycle (an object that refers to itself, a closure, a stored exception) with del or a"
        " weakref, or else call gc.collect() after every step",
        replayed_fix=fixes.keep_only_latest,
        question=evidence.on_rank("what does gc free"),
    )
    return _keepers.with_keeper(evidence, finding)
