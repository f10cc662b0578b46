"""What a question returns: its rows, and the same as small tables with sentences."""

from dataclasses import dataclass
from typing import Any

from memtrace_analysis.questions.question import Question
from memtrace_analysis.result import Result
from memtrace_analysis.text.sections import Section


@dataclass(frozen=True, repr=False)
class Explained(Result):
    """`caveats` are the notes that belong to no section. `notes` has the sections' sentences and then those."""

    reading: str
    sql: str
    sections: list[Section]
    caveats: list[str]

    def _shown(self) -> tuple[list[Section], list[str]]:
        return [Section("", lines=[self.reading]), *self.sections], self.caveats

    def to_json(self) -> dict[str, Any]:
        return {"reading": self.reading, "sql": self.sql, "rows": self.rows.to_pylist(), "notes": self.notes}


@dataclass(frozen=True, repr=False)
class Answer(Explained):
    question: Question

    def to_json(self) -> dict[str, Any]:
        return {"question": {"name": self.question.name, "filters": self.question.filters}} | super().to_json()
