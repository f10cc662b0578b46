"""One fault, with its evidence and its fix."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from memtrace_analysis.text.formats import markdown_text
from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif.advice import Advice
from memtrace_analysis.whatif.changes.fixes import Fix

SEVERITIES = ("error", "warning", "info")
SCHEMA = pa.schema(
    {
        "kind": pa.string(),
        "severity": pa.string(),
        "summary": pa.string(),
        "ranks": pa.list_(pa.int32()),
        "device": pa.string(),
        "bytes": pa.int64(),
        "file": pa.string(),
        "line": pa.int32(),
        "fix": pa.string(),
        "evidence_sql": pa.string(),
        "kept_by": pa.string(),
        "saves_bytes": pa.int64(),
    }
)


class Subject(NamedTuple):
    """Memory that a finding is about. None stands for any device or call site of the process."""

    process_id: int
    device: str | None = None
    site_id: int | None = None


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: str
    severity: str
    title: str  # what happened and where, with no full stop
    ranks: list[int]
    device: str | None = None
    bytes: int | None = None
    file: str | None = None
    line: int | None = None
    fix: str
    evidence_sql: str
    kept_by: str | None = None  # the reference that keeps the memory alive, as in the view `keepers`
    saves_bytes: int | None = None  # how far the fix lowers the peak in a replay
    peak_bytes: int | None = None  # before that, if it is to be shown
    replayed_fix: Fix | None = None  # the fix as a change to the recorded blocks, which gives `saves_bytes`
    options: Sequence[Advice] = ()  # the parts of a fix that offers several, each with its saving
    facts: Mapping[str, Any] = field(default_factory=dict)  # the figures in its sentences; their names are public
    details: Sequence[str] = ()  # sentences that say why
    labelled: Sequence[tuple[str, str]] = ()  # such as ("Created by", "barrier at train.py:41")
    question: str | None = None  # what to ask `memtrace query` in order to see more
    failed_ns: int | None = None  # when it ended or hung the job
    seen_ns: int | None = None  # when it happened, if it is about one call
    caused_by: str | None = None  # of an OOM: the kind of finding that used up the memory
    takes_fix_of: str | None = None  # the kind of finding whose fix, if it is found, is added to this one's
    offers_other_fixes: bool = False  # those of the other findings about its memory come before its `options`
    harmless_reason: str | None = None  # of an info finding: why what it describes is not a fault
    subjects: Collection[Subject] = ()
    explained_by: Collection[str] = ()  # kinds that, when about the same subjects, are this finding's cause

    @property
    def ts_ns(self) -> int | None:
        """The time that it is about."""
        return self.seen_ns or self.failed_ns

    @property
    def summary(self) -> str:
        """All of the explanation as one paragraph."""
        labelled = [f"{label}: {text}." if label else f"{text}." for label, text in self.labelled]
        return " ".join([f"{self.title}.", *self.details, *labelled])

    @property
    def remedy(self) -> list[tuple[str, str]]:
        """The fix and its saving, as labelled lines."""
        if self.options:
            return [("Or" if index else "Fix", str(option)) for index, option in enumerate(self.options)]
        if not self.saves_bytes:
            return [("Fix", self.fix)]
        effect = " of peak memory"
        if self.peak_bytes:
            before, after = map(format_size, (self.peak_bytes, self.peak_bytes - self.saves_bytes))
            effect = f": the peak falls from {before} to {after}"
        return [("Fix", self.fix), ("Saves", format_size(self.saves_bytes) + effect)]

    @property
    def section(self) -> Section:
        labelled = [f"{label}: {text}" if label else text for label, text in [*self.labelled, *self.remedy]]
        return Section(f"{self.severity}: {self.title}", lines=list(filter(None, [" ".join(self.details), *labelled])))

    def markdown(self, *more: tuple[str, str]) -> str:
        """`more` are further labelled lines."""
        explanation = " ".join([f"**{markdown_text(self.title)}.**", *map(markdown_text, self.details)])
        lines = (
            f"- **{markdown_text(label)}:** {markdown_text(text)}" if label else f"  - {markdown_text(text)}"
            for label, text in [*self.labelled, *self.remedy, *more]
        )
        return "\n\n".join([f"### {self.severity}: {markdown_text(self.kind)}", explanation, "\n".join(lines)])

    def to_json(self) -> dict[str, Any]:
        fixes = list(map(_fix_as_json, self.options or [Advice(self.fix, self.saves_bytes or 0)]))
        facts = {"bytes": self.bytes, **self.facts, "ts_ns": self.ts_ns}
        return {name: getattr(self, name) for name in SCHEMA.names} | {"facts": facts, "fixes": fixes}


def as_options(found: Sequence[Advice]) -> dict[str, Any]:
    """The fields of a Finding that offers these fixes, the best first."""
    return {"fix": "; or ".join(map(str, found)), "options": found, "saves_bytes": found[0].saves or None}


def _fix_as_json(fix: Advice) -> dict[str, Any]:
    return {
        "text": fix.text,
        "saves_bytes": fix.saves or None,
        "is_lower_bound": fix.is_lower_bound and fix.saves > 0,
        "is_enough": fix.is_enough,
        "changes": fix.changes and {name: value for name, value in asdict(fix.changes).items() if value is not None},
    }
