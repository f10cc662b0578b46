"""Parameters that no optimizer has still require a gradient."""

from __future__ import annotations

import re
from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row
from memtrace_analysis.findings.kinds import _keepers, _sites
from memtrace_analysis.text import units, words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif.changes import cures

FIX = "freeze the parameters that are not trained with requires_grad_(False), or give them to the optimizer"


def find(case: Case) -> Iterator[Finding]:
    if case.has("_raw_idle_parameters"):
        for rows, sql in case.evidence("unused_gradients").grouped("file", "line"):
            yield _keepers.with_keeper(case, _finding(rows, sql))


def _finding(rows: list[Row], sql: str) -> Finding:
    worst, owners = rows[0], set(rows[0]["owners"])
    return _sites.finding(
        rows,
        sql,
        "gradient_bytes",
        f"top allocations of gradients on {worst['device']} by module",
        kind="unused_gradients",
        severity="warning",
        title=f"{_sites.subject_and_verb(rows, 'holds', 'hold')} {_sites.amount_on(rows, 'gradient_bytes')}"
        " in gradients that no optimizer uses",
        details=[
            f"They belong to {units.count(len(owners), 'parameter')} that no optimizer has, so they are computed in"
            f" every step and never used or cleared. The peak is {format_size(worst['peak_bytes'])}."
        ],
        labelled=[("Parameters", words.listed(re.sub(r"(?<![^.])\d+(?=\.)", "*", name) for name in worst["owners"]))],
        fix=FIX,
        cure=lambda history, _: cures.freeze(history, owners),
    )
