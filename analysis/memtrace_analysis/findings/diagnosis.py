"""Run every diagnosis on a trace."""

import contextlib
import functools
import importlib
import operator
import pkgutil
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

import pyarrow as pa

from memtrace_analysis.engine.database import Database
from memtrace_analysis.errors import MemtraceError, is_out_of_memory
from memtrace_analysis.findings import kinds, requirements
from memtrace_analysis.findings.context import Context
from memtrace_analysis.findings.finding import SCHEMA, SEVERITIES, Finding, as_options
from memtrace_analysis.findings.ranking import ranked
from memtrace_analysis.result import Result
from memtrace_analysis.text import units
from memtrace_analysis.text.document import Document
from memtrace_analysis.text.sections import Section
from memtrace_analysis.whatif.advice import Advice
from memtrace_analysis.whatif.changes import Changes

T = TypeVar("T")
_RESULTS = ("found", "clear", "unknown")
_CHECKS = pa.schema(dict.fromkeys(("kind", "result", "reason"), pa.string()))
_SAME_SITES = "SELECT site_id FROM _merged_sites WHERE process_id = $process_id AND list_contains($sites, merged_id)"


@dataclass(frozen=True)
class Check:
    """The result of looking for one kind of fault."""

    kind: str
    result: str
    reason: str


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

    def document(self, max_rows: int = 0) -> Document:
        return Document([*(finding.section for finding in self.findings), Section(self.verdict)], self.notes)

    def to_json(self) -> dict[str, Any]:
        findings = [finding.to_json() for finding in self.findings]
        return {"findings": findings, "checks": list(map(asdict, self.checks)), "notes": self.notes}


@functools.cache
def kind_names() -> tuple[str, ...]:
    return tuple(sorted(name for _, name, _ in pkgutil.iter_modules(kinds.__path__) if not name.startswith("_")))


def diagnose(database: Database, only: Collection[str] | None = None) -> Diagnosis:
    """`only` names the kinds to look for. A finding is then kept even if one of another kind would explain it."""
    context, run = Context(database), database.run
    asked = [kind for kind in kind_names() if only is None or kind in only]
    searched = []
    for kind in (kind for kind in asked if requirements.is_possible(kind, run)):
        if reason := requirements.wrong_mode(kind, run):
            context.unchecked[kind].append(reason)
        else:
            context.unchecked[kind] += requirements.not_recorded(kind, run)
            searched.append(kind)

    if (stored := _stored(database, "findings", _restored)) is None:
        found = [finding for kind in searched for finding in _find(context, kind)]
        findings = ranked(_with_saving(context, finding) for finding in ranked(found))
        findings = [_with_other_fixes(_with_fix_of_cause(finding, findings), findings) for finding in findings]
    else:
        found = findings = [each for each in stored if each.severity in SEVERITIES and each.kind in asked]

    rows = _stored(database, "checks", lambda rows: pa.Table.from_pylist(rows, _CHECKS).to_pylist()) or ()
    checks = {row["kind"]: Check(**row) for row in rows if row["result"] in _RESULTS and row["reason"]}
    faults = {finding.kind for finding in found if finding.harmless_reason is None}
    kinds_by_reason = defaultdict(set)
    for kind in asked:
        reasons = context.unchecked[kind]
        if kind not in checks:
            if kind in searched and kind not in faults and not reasons:
                with _surviving_bugs(context, kind):
                    reasons += requirements.reasons_not_ruled_out(kind, database)
            checks[kind] = _check(context, kind, found, findings)
        elif checks[kind].result == "unknown" and not reasons:
            reasons.append(checks[kind].reason)
        for reason in reasons:
            kinds_by_reason[reason].add(kind)
    skipped = [
        f"Not checked, because {reason}: {', '.join(sorted(names))}."
        for reason, names in sorted(kinds_by_reason.items())
    ]
    return Diagnosis(
        rows=_as_table(findings),
        notes=list(dict.fromkeys([*context.notes, *database.notes, *skipped])),
        findings=findings,
        checks=[checks[kind] for kind in asked],
        broken=context.broken,
    )


def _find(context: Context, kind: str) -> Iterator[Finding]:
    with _surviving_bugs(context, kind):
        for finding in importlib.import_module(f"{kinds.__name__}.{kind}").find(context):
            if requirements.is_reliable(finding, context.run):
                yield finding


@contextlib.contextmanager
def _surviving_bugs(context: Context, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # DuckDB turns Ctrl-C into an ordinary error, and these others are not about this one diagnosis.
        is_general = isinstance(error, MemtraceError) or is_out_of_memory(error)
        if sys.flags.dev_mode or is_general or isinstance(error.__cause__, KeyboardInterrupt):
            raise
        first_line = str(error).partition("\n")[0]
        context.broken.append(kind)
        context.unchecked[kind].append(f"of a bug in memtrace ({type(error).__name__}: {first_line})")


def _with_saving(context: Context, finding: Finding) -> Finding:
    """Replay the fix on the process and device that the finding quotes, to see how far it lowers the peak."""
    if finding.replayed_fix is None or not finding.subjects:
        return finding
    process_id, device, _ = next(iter(finding.subjects))
    predictor = context.predictor(process_id, device)
    if predictor is None or not predictor.history.intervals:
        return finding
    named = [s.site_id for s in finding.subjects if s[:2] == (process_id, device) and s.site_id is not None]
    same = context.database.rows(_SAME_SITES, process_id=process_id, sites=named) if named else []
    fixed = finding.replayed_fix(predictor.history, {*named, *(row["site_id"] for row in same)})
    return replace(finding, saves_bytes=max(predictor.history.peak_bytes() - fixed.peak_bytes(), 0))


def _with_fix_of_cause(finding: Finding, findings: list[Finding]) -> Finding:
    processes = {subject.process_id for subject in finding.subjects}
    for cause in (each for each in findings if each.kind == finding.takes_fix_of and each.harmless_reason is None):
        if any(subject.process_id in processes for subject in cause.subjects):
            fix = f"{cause.fix} (see the {cause.kind} finding, which explains what used up the memory)"
            return replace(finding, fix=fix, saves_bytes=cause.saves_bytes)
    return finding


def _with_other_fixes(finding: Finding, findings: list[Finding]) -> Finding:
    if not finding.offers_other_fixes:
        return finding
    places = {subject[:2] for subject in finding.subjects}
    options = [
        Advice(f"apply the fix of the {other.kind} finding", other.saves_bytes or 0)
        for other in sorted(findings, key=lambda each: (SEVERITIES.index(each.severity), -(each.saves_bytes or 0)))
        if other is not finding and (other.saves_bytes or other.severity == "warning")
        if any(subject[:2] in places for subject in other.subjects)
    ]
    return replace(finding, **as_options([*options, *finding.options]))


def _check(context: Context, kind: str, found: list[Finding], shown: list[Finding]) -> Check:
    """`found` also has the findings that are not shown because another explains them."""
    own = [finding for finding in shown if finding.kind == kind]
    if faults := [finding for finding in own if finding.harmless_reason is None]:
        return Check(kind, "found", faults[0].title)
    if hidden := [finding for finding in found if finding.kind == kind and finding.harmless_reason is None]:
        causes = sorted({finding.kind for finding in shown} & {*hidden[0].explained_by})
        return Check(kind, "unknown", f"its symptoms are explained by {' and '.join(causes) or 'another finding'}")
    if reasons := context.unchecked[kind]:
        return Check(kind, "unknown", "; ".join(dict.fromkeys(reasons)))
    if own:
        return Check(kind, "clear", "some memory grew, but that is not a fault; the info findings say why")
    if not requirements.is_possible(kind, context.run):
        return Check(kind, "clear", "the job has one rank")
    return Check(kind, "clear", requirements.REQUIREMENTS[kind].if_clear)


def _as_table(findings: list[Finding]) -> pa.Table:
    """Each kind has its own facts, so that column has the fields of them all."""
    rows = [finding.to_json() for finding in findings]
    table = pa.Table.from_pylist(rows, SCHEMA)
    for name in ("facts", "fixes"):
        table = table.append_column(name, pa.array([row[name] for row in rows]))
    return table


def _stored(database: Database, key: str, read: Callable[[list[Any]], list[T]]) -> list[T] | None:
    """A thinned bundle lacks the rows behind its findings and checks, and carries those of the whole run instead."""
    stored = (process.mapping("bundle").get(key) for process in database.run.processes)
    documents = next((entry for entry in stored if isinstance(entry, list)), None)
    try:
        return None if documents is None else read(documents)
    except (pa.ArrowException, AttributeError, KeyError, TypeError, OverflowError):
        return None


def _restored(documents: list[Any]) -> list[Finding]:
    findings = []
    for document, row in zip(documents, pa.Table.from_pylist(documents, SCHEMA).to_pylist(), strict=True):
        title, _, rest = (row.pop("summary") or "").partition(". ")
        row |= {name: row[name] or "" for name in ("kind", "fix", "evidence_sql")}
        row |= {
            "ranks": [rank for rank in row["ranks"] or () if rank is not None],
            "facts": {**document.get("facts", {})},
        }
        row["seen_ns"] = operator.index(row["facts"].get("ts_ns") or 0) or None
        options = [_restored_fix(fix) for fix in document.get("fixes", ()) if fix["text"] != row["fix"]]
        findings.append(Finding(title=title.removesuffix("."), details=[rest] if rest else [], options=options, **row))
    _as_table(findings)  # raises if their types conflict
    return findings


def _restored_fix(fix: dict[str, Any]) -> Advice:
    return Advice(
        str(fix["text"]),
        operator.index(fix["saves_bytes"] or 0),
        None if fix["is_enough"] is None else bool(fix["is_enough"]),
        changes=Changes(**fix["changes"]) if fix["changes"] else None,
        is_lower_bound=bool(fix["is_lower_bound"]),
    )
