"""One fault, with its evidence and its cure."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from memtrace_analysis.text.sections import Section
from memtrace_analysis.text.units import format_size

if TYPE_CHECKING:
    from memtrace_analysis.whatif.changes.cures import Cure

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
    """Memory that a finding is about. None stands for any device or site of the process."""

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
    kept_by: str | None = None  # the path of the keeper, as in the view `keepers`
    saves_bytes: int | None = None  # how far the fix lowers the peak in a replay
    cure: Cure | None = None  # the fix as a change to the recorded blocks, from which that is worked out
    options: Sequence[str] = ()  # the parts of a fix that offers several, each with its saving
    details: Sequence[str] = ()  # sentences that say why
    labelled: Sequence[tuple[str, str]] = ()  # such as ("Created by", "barrier at train.py:41")
    question: str | None = None  # what to ask `memtrace query` in order to see more
    failed_ns: int | None = None  # when it ended or hung the job
    seen_ns: int | None = None  # when it happened, if it is about one call
    caused_by: str | None = None  # of an OOM: the kind of finding whose fix is its own
    excuse: str | None = None  # of an info finding: the rule by which what it describes is no fault
    subjects: Collection[Subject] = ()
    explained_by: Collection[str] = ()  # kinds that, when about the same subjects, are this finding's cause

    @property
    def summary(self) -> str:
        """All of the explanation as one paragraph."""
        labelled = [f"{label}: {text}." if label else f"{text}." for label, text in self.labelled]
        return " ".join([f"{self.title}.", *self.details, *labelled])

    @property
    def remedy(self) -> list[tuple[str, str]]:
        """The fix and its saving, as labelled lines."""
        if self.options:
            return [("Or" if index else "Fix", option) for index, option in enumerate(self.options)]
        return [
            ("Fix", self.fix),
            *[("Saves", f"{format_size(self.saves_bytes)} of the peak")] * bool(self.saves_bytes),
        ]

    @property
    def section(self) -> Section:
        labelled = [f"{label}: {text}" if label else text for label, text in [*self.labelled, *self.remedy]]
        return Section(
            f"{self.severity}: {self.title}", lines=[*[" ".join(self.details)] * bool(self.details), *labelled]
        )

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SCHEMA.names}
