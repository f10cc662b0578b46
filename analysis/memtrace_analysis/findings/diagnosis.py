"""Run every diagnosis on a trace."""

from __future__ import annotations

import functools
import importlib
import pkgutil
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine.database import Database
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.findings import kinds, needs
from memtrace_analysis.findings.case import Case
from memtrace_analysis.findings.finding import SCHEMA, SEVERITIES, Finding
from memtrace_analysis.findings.ranking import ranked
from memtrace_analysis.findings.savings import with_saving
from memtrace_analysis.result import Result
from memtrace_analysis.text import units
from memtrace_analysis.text.sections import Section


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """`rows` holds the findings too, with the columns that the JSON has."""

    findings: list[Finding]
    unchecked: list[str]  # the kinds that this trace cannot show, or whose diagnosis failed
    reasons: dict[str, list[str]] = field(default_factory=dict)  # those kinds, by why they were not checked
    broken: list[str] = field(default_factory=list)  # those whose diagnosis failed

    @property
    def verdict(self) -> str:
        """One line that sums it up."""
        severities = Counter(finding.severity for finding in self.findings)
        nouns = {"error": "error", "warning": "warning", "info": "remark"}
        counts = ", ".join(units.count(severities[name], noun) for name, noun in nouns.items() if severities[name])
        known = len(kind_names())
        checked = f"{known - len(self.unchecked)} of {known}" if self.unchecked else f"all {known}"
        if severities["error"] or severities["warning"]:
            return f"{counts}. Checked for {checked} kinds of fault."
        return f"No memory fault found{f' ({counts})' if counts else ''}. Checked for {checked} kinds."

    def _shown(self) -> tuple[list[Section], list[str]]:
        return [*(finding.section for finding in self.findings), Section(self.verdict)], self.notes

    def to_json(self) -> dict[str, Any]:
        return {"findings": [finding.to_json() for finding in self.findings], "notes": self.notes}


@functools.cache
def kind_names() -> tuple[str, ...]:
    return tuple(sorted(name for _, name, _ in pkgutil.iter_modules(kinds.__path__) if not name.startswith("_")))


def diagnose(database: Database, only: Collection[str] | None = None) -> Diagnosis:
    """`only` names the kinds to look for. A finding is then kept even if one of another kind would explain it."""
    case, run = Case(database), database.run
    wanted = []
    for kind in kind_names():
        if (only is None or kind in only) and needs.is_possible(kind, run):
            hopeless = needs.lacking_mode(kind, run)
            wanted += [] if hopeless else [kind]
            for reason in [hopeless] if hopeless else needs.blind_spots(kind, run):
                case.cannot_check(kind, reason)
    findings = _from_thinned_bundle(database)
    if findings is None:
        findings = ranked(finding for kind in wanted for finding in _find(case, kind) if needs.is_founded(finding, run))
        findings = ranked(with_saving(case, finding) for finding in findings)
    findings = [finding for finding in findings if only is None or finding.kind in only]
    skipped = [f"Not checked, because {reason}: {', '.join(names)}." for reason, names in case.unchecked.items()]
    return Diagnosis(
        rows=pa.Table.from_pylist([finding.to_json() for finding in findings], SCHEMA),
        notes=list(dict.fromkeys([*case.notes, *database.notes, *skipped])),
        findings=findings,
        unchecked=sorted({kind for names in case.unchecked.values() for kind in names}),
        reasons=dict(case.unchecked),
        broken=case.broken,
    )


def _find(case: Case, kind: str) -> Iterator[Finding]:
    try:
        yield from importlib.import_module(f"{kinds.__name__}.{kind}").find(case)
    except Exception as error:
        # DuckDB turns Ctrl-C into an ordinary error, and a MemtraceError is about the trace, not this diagnosis.
        if sys.flags.dev_mode or isinstance(error, MemtraceError) or isinstance(error.__cause__, KeyboardInterrupt):
            raise
        first_line = str(error).partition("\n")[0]
        case.broken.append(kind)
        case.cannot_check(kind, f"of a bug in memtrace ({type(error).__name__}: {first_line})")


def _from_thinned_bundle(database: Database) -> list[Finding] | None:
    """Such a bundle lacks the rows behind its findings, and carries those of the whole run instead."""
    stored = (process.mapping("bundle").get("findings") for process in database.run.processes)
    documents = next((entry for entry in stored if isinstance(entry, list)), None)
    if documents is None:
        return None
    try:
        rows = pa.Table.from_pylist(documents, SCHEMA).to_pylist()
    except (pa.ArrowException, AttributeError, TypeError, OverflowError):
        return None
    return [_restored(row) for row in rows if row["severity"] in SEVERITIES]


def _restored(row: dict[str, Any]) -> Finding:
    title, _, rest = (row.pop("summary") or "").partition(". ")
    texts = {name: row[name] or "" for name in ("kind", "fix", "evidence_sql")}
    ranks = [rank for rank in row["ranks"] or () if rank is not None]
    fields: dict[str, Any] = row | texts | {"ranks": ranks}
    return Finding(title=title.removesuffix("."), details=[rest] if rest else [], **fields)
