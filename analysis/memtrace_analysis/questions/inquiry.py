"""A question while it is being answered: its filters as SQL parameters, and the notes so far."""

import contextlib
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine import syntax
from memtrace_analysis.engine.database import Database
from memtrace_analysis.questions.catalog import CATALOG
from memtrace_analysis.questions.filters import FILTERS
from memtrace_analysis.questions.question import NotUnderstood, Question
from memtrace_analysis.questions.statement import statement
from memtrace_analysis.result import Row


class Inquiry(contextlib.ExitStack):
    def __init__(self, database: Database, question: Question) -> None:
        super().__init__()
        self.database = self._at_instants = database
        self.name = question.name
        self.filters = dict(question.filters)
        self.notes = list(question.notes)
        self.parameters: dict[str, Any] = {}
        self.group_by = _grouping(question)
        self.sql = ""  # a query that gives `result`, after any comments that say how the two differ
        self.result: pa.Table = None
        self.scope = ""  # the devices that are covered, in words, if none was named

    @property
    def moment(self) -> str:
        """The kind of row of the view `moments` at which GPUs are looked at."""
        return str(self.parameters["gpu_moment"])

    def table(self, name: str, /, **extra: Any) -> pa.Table:
        """Run queries/questions/NAME.sql. `extra` adds parameters, or replaces them for this query."""
        parameters = self.parameters | extra
        database = self._at_instants if parameters.get("gpu_moment") == "instant" else self.database
        return database.table(statement(name, parameters), **parameters)

    def rows(self, name: str, /, **extra: Any) -> list[Row]:
        return self.database.run.with_process_names(self.table(name, **extra).to_pylist())

    def answer_with(self, name: str, /, **extra: Any) -> list[Row]:
        """As `rows`, for the query whose rows are the answer."""
        self.result = self.table(name, **extra)
        self.sql += syntax.inline(statement(name, self.parameters | extra), self.parameters | extra)
        return self.database.run.with_process_names(self.result.to_pylist())

    def look_at(self, name: str, /, **extra: Any) -> None:
        """Make later queries see the blocks that are live at the points in time that NAME.sql returns."""
        parameters = self.parameters | extra
        sql = statement(name, parameters)
        self._at_instants = self.enter_context(self.database.at(sql, **parameters))
        self.parameters |= {"gpu_moment": "instant", "host_moment": "instant", "oom_id": None}
        if self.result is None:
            lines = (f"--   {line}\n" for line in syntax.inline(sql, parameters).splitlines() if line[:2] != "--")
            self.sql = f"-- The moment 'instant' exists for this question only. It was chosen by:\n{''.join(lines)}"

    def refuse(self, *names: str, because: str) -> None:
        """Raise if one of these filters is set."""
        for name in names:
            if name in self.filters:
                reason = f"The {FILTERS[name].noun} cannot be applied: {because}."
                raise NotUnderstood(reason, CATALOG[self.name].examples)

    def note(self, text: str) -> None:
        self.notes.append(text)


def _grouping(question: Question) -> str:
    filters, groupings = question.filters, CATALOG[question.name].groupings
    if "group_by" in filters or not groupings:
        return str(filters.get("group_by", ""))
    if "last" in filters:
        return "call"
    if "pattern" in groupings and ("min_bytes" in filters or "max_bytes" in filters):
        return "site"  # a size that is asked for is that of an allocation, and not of a sum over layers
    return question.shown_by if question.shown_by in groupings else groupings[0]
