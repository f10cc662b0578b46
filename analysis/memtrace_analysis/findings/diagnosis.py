"""Run every diagnosis on a trace."""

from __future__ import annotations

import functools
import importlib
import pkgutil
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

import pyarrow as pa

from memtrace_analysis.engine.database import Database
from memtrace_analysis.errors import MemtraceError, is_out_of_memory
from memtrace_analysis.findings import kinds, needs
from memtrace_analysis.findings.case import Case
from memtrace_analysis.findings.checks import RESULTS, Check, check
from memtrace_analysis.findings.finding import SCHEMA, SEVERITIES, Finding
from memtrace_analysis.findings.ranking import ranked
from memtrace_analysis.findings.savings import with_saving
from memtrace_analysis.result import Result
from memtrace_analysis.text import units
from memtrace_analysis.text.sections import Section

T = TypeVar("T")
_CHECKS = pa.schema(dict.fromkeys(("kind", "result", "reason"), pa.string()))


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """`rows` holds the findings too, with the columns that the JSON has."""

    findings: list[Finding]
    checks: list[Check]  # one for each kind that was looked for
    broken: list[str] = field(default_factory=list)  # the kinds whose diagnosis failed

    @property
    def unchecked(self) -> list[str]:
        return [each.kind for each in self.checks if each.result == "unknown"]

    @property
    def verdict(self) -> str:
        """What was found, and never without what could not be checked."""
        severities = Counter(finding.severity for finding in self.findings)
        nouns = {"error": "error", "warning": "warning", "info": "info finding"}
        counts = ", ".join(units.count(severities[name], noun) for name, noun in nouns.items() if severities[name])
        known, unchecked = len(self.checks), self.unchecked
        checked = f"Checked for all {known} kinds of fault."
        if len(unchecked) == known:
            checked = f"Cannot tell for any of the {known} kinds of fault."
        elif unchecked:
            checked = f"Checked for {known - len(unchecked)} of {known} kinds; cannot tell for {', '.join(unchecked)}."
        if severities["error"] or severities["warning"]:
            return f"{counts}. {checked}"
        return f"No memory fault found{f' ({counts})' if counts else ''}. {checked}"

    def _shown(self) -> tuple[list[Section], list[str]]:
        return [*(finding.section for finding in self.findings), Section(self.verdict)], self.notes

    def to_json(self) -> dict[str, Any]:
        findings = [finding.to_json() for finding in self.findings]
        return {"findings": findings, "checks": list(map(asdict, self.checks)), "notes": self.notes}


@functools.cache
def kind_names() -> tuple[str, ...]:
    return tuple(sorted(name for _, name, _ in pkgutil.iter_modules(kinds.__path__) if not name.startswith("_")))


def diagnose(database: Database, only: Collection[str] | None = None) -> Diagnosis:
    """`only` names the kinds to look for. A finding is then kept even if one of another kind would explain it."""
    case, run = Case(database), database.run
    asked = [kind for kind in kind_names() if only is None or kind in only]
    wanted = []
    for kind in (kind for kind in asked if needs.is_possible(kind, run)):
        hopeless = needs.lacking_mode(kind, run)
        wanted += [] if hopeless else [kind]
        for reason in [hopeless] if hopeless else needs.blind_spots(kind, run):
            case.cannot_check(kind, reason)
    seen = _stored(database, "findings", SCHEMA)
    if seen is None:
        found = [each for kind in wanted for each in _guarded(case, kind, _find) if needs.is_founded(each, run)]
        shown = ranked(found)
        findings = ranked(with_saving(case, finding) for finding in shown)
    else:
        found = shown = [_restored(row) for row in seen if row["severity"] in SEVERITIES]
        findings = [finding for finding in found if finding.kind in asked]
    hidden = [finding for finding in found if not any(finding is other for other in shown)]

    stored = (Check(**row) for row in _stored(database, "checks", _CHECKS) or () if row["result"] in RESULTS)
    known = {each.kind: each for each in stored if each.kind in asked and each.reason}
    for kind in set(wanted) - {finding.kind for finding in found if finding.excuse is None} - set(known):
        for reason in [] if case.reasons_against(kind) else _guarded(case, kind, _doubts):
            case.cannot_check(kind, reason)
    for each in known.values():
        if each.result == "unknown" and not case.reasons_against(each.kind):
            case.cannot_check(each.kind, each.reason)
    skipped = [
        f"Not checked, because {reason}: {', '.join(sorted(set(names)))}."
        for reason, names in sorted(case.unchecked.items())
    ]
    return Diagnosis(
        rows=pa.Table.from_pylist([finding.to_json() for finding in findings], SCHEMA),
        notes=list(dict.fromkeys([*case.notes, *database.notes, *skipped])),
        findings=findings,
        checks=[known.get(kind) or check(case, kind, findings, hidden) for kind in asked],
        broken=case.broken,
    )


def _find(case: Case, kind: str) -> Iterable[Finding]:
    found: Iterable[Finding] = importlib.import_module(f"{kinds.__name__}.{kind}").find(case)
    return found


def _doubts(case: Case, kind: str) -> Iterable[str]:
    return needs.doubts(kind, case.database)


def _guarded(case: Case, kind: str, work: Callable[[Case, str], Iterable[T]]) -> Iterator[T]:
    try:
        yield from work(case, kind)
    except Exception as error:
        # DuckDB turns Ctrl-C into an ordinary error, and these others are not about this one diagnosis.
        is_general = isinstance(error, MemtraceError) or is_out_of_memory(error)
        if sys.flags.dev_mode or is_general or isinstance(error.__cause__, KeyboardInterrupt):
            raise
        first_line = str(error).partition("\n")[0]
        case.broken.append(kind)
        case.cannot_check(kind, f"of a bug in memtrace ({type(error).__name__}: {first_line})")


def _stored(database: Database, key: str, layout: pa.Schema) -> list[dict[str, Any]] | None:
    """A thinned bundle lacks the rows behind its findings and checks, and carries those of the whole run instead."""
    stored = (process.mapping("bundle").get(key) for process in database.run.processes)
    documents = next((entry for entry in stored if isinstance(entry, list)), None)
    try:
        return None if documents is None else list(pa.Table.from_pylist(documents, layout).to_pylist())
    except (pa.ArrowException, AttributeError, TypeError, OverflowError):
        return None


def _restored(row: dict[str, Any]) -> Finding:
    title, _, rest = (row.pop("summary") or "").partition(". ")
    texts = {name: row[name] or "" for name in ("kind", "fix", "evidence_sql")}
    ranks = [rank for rank in row["ranks"] or () if rank is not None]
    fields: dict[str, Any] = row | texts | {"ranks": ranks}
    return Finding(title=title.removesuffix("."), details=[rest] if rest else [], **fields)
