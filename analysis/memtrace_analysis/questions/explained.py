"""What a question returns: its rows, and the same as small tables with sentences."""

from dataclasses import dataclass
from typing import Any

from memtrace_analysis.questions.question import Question
from memtrace_analysis.result import Result
from memtrace_analysis.text.document import Document
from memtrace_analysis.text.sections import Section


@dataclass(frozen=True, repr=False)
class Explained(Result):
    """`footnotes` are the notes that belong to no section. `notes` has the sections' sentences and then those."""

    reading: str
    sql: str
    sections: list[Section]
    footnotes: list[str]

    def document(self, max_rows: int = 0) -> Document:
        return Document(self.sections, self.footnotes, self.reading)

    def to_json(self) -> dict[str, Any]:
        return {
            "reading": self.reading,
            "sql": self.sql,
        } | super().to_json()


@dataclass(frozen=True, repr=False)
class Answer(Explained):
    question: Question
    names: dict[str, str]  # what each name in its filters was taken to mean

    def to_json(self) -> dict[str, Any]:
        question = {"name": self.question.name, "filters": self.question.filters}
        return {"question": question, "names": self.names} | super().to_json()
