"""What a question returns: rows for programs, and sections for people."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from memtrace_analysis.questions.question import Question
from memtrace_analysis.result import Result


@dataclass
class Section:
    """A compact table or chart with sentences under it. All of it is plain text that is not yet escaped."""

    title: str
    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    right: set[str] = field(default_factory=set)  # the columns that hold figures
    chart: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Explained(Result):
    """`notes` are the sections' sentences and then the `caveats`, for callers that show rows and not sections."""

    reading: str
    sql: str
    sections: list[Section]
    caveats: list[str]

    def to_json(self) -> dict[str, Any]:
        return {"reading": self.reading, "sql": self.sql, "rows": self.rows.to_pylist(), "notes": self.notes}


@dataclass(frozen=True)
class Answer(Explained):
    question: Question

    def to_json(self) -> dict[str, Any]:
        return {"question": {"name": self.question.name, "filters": self.question.filters}} | super().to_json()


def sentences(sections: list[Section]) -> list[str]:
    said = []
    for section in sections:
        if section.lines:
            said.append(" ".join([f"{section.title}."] * bool(section.title) + section.lines))
    return said
