"""A question on its way to an answer: its filters as SQL parameters, and what has been noted so far."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine import syntax
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.questions.catalog import BLOCK_FILTERS, CATALOG
from memtrace_analysis.questions.filters import FILTERS
from memtrace_analysis.questions.question import NotUnderstood, Question
from memtrace_analysis.result import Row

_FILTER = re.compile(r"^ *AND _\w+\(.*\$.*\)\n", re.MULTILINE)


def statement(name: str, parameters: dict[str, Any]) -> str:
    """queries/questions/NAME.sql, without the lines that filter by nothing.

    They would change no row, but the tables that they name would be computed, and --explain would show them.
    """

    def if_set(line: re.Match[str]) -> str:
        return line[0] if any(parameters[name] is not None for name in re.findall(r"\$(\w+)", line[0])) else ""

    return _FILTER.sub(if_set, load(f"questions/{name}")).rstrip()


class Inquiry(contextlib.ExitStack):
    def __init__(self, database: Database, question: Question, for_people: bool = False) -> None:
        super().__init__()
        self.database = database  # at other instants once `look_at` was called
        self.name = question.name
        self.filters = dict(question.filters)
        self.notes = list(question.notes)
        self.parameters: dict[str, Any] = {}
        self.sql = ""
        self.result: pa.Table = None
        self.scope = ""  # in words, where no device was named
        self.whole = database
        self._instants = ""
        self._shown_by = (question.shown_by or "pattern") if for_people else None

    @property
    def group_by(self) -> str:
        groupings = CATALOG[self.name].groupings
        # A size that is asked for is that of an allocation, and not of a sum over layers.
        fits = self._shown_by in groupings and not {"min_bytes", "max_bytes"} & self.filters.keys()
        return str(self.filters.get("group_by") or (self._shown_by if fits else groupings[0]))

    @property
    def selection(self) -> list[str]:
        """The filters that choose among a process's blocks."""
        return [name for name in self.parameters if name in BLOCK_FILTERS]

    @property
    def moment(self) -> str:
        """At which of the view `moments` a GPU is looked at."""
        return str(self.parameters["gpu_moment"])

    def rows(self, name: str, /, **extra: Any) -> list[Row]:
        """Run queries/questions/NAME.sql."""
        parameters = self.parameters | extra
        return self.database.run.named(self.database.rows(statement(name, parameters), **parameters))

    def answer_with(self, name: str, /, **extra: Any) -> list[Row]:
        """As `rows`, for the query whose rows are the answer."""
        parameters = self.parameters | extra
        sql = statement(name, parameters)
        self.result = self.database.table(sql, **parameters)
        self.sql = self._instants + syntax.inline(sql, parameters)
        return self.database.run.named(self.result.to_pylist())

    def look_at(self, name: str, /, **extra: Any) -> None:
        """From now on, moments and holders are those at the instants that NAME.sql returns."""
        parameters = self.parameters | extra
        sql = statement(name, parameters)
        self.database = self.enter_context(self.whole.at(sql, **parameters))
        self.parameters |= {"gpu_moment": "instant", "host_moment": "instant", "oom_id": None}
        quoted = "".join(f"--   {line}\n" for line in syntax.inline(sql, parameters).splitlines() if line[:2] != "--")
        self._instants = f"-- The moment 'instant' exists for this question only. It was chosen by:\n{quoted}"

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Undo, afterwards, whatever was looked at inside."""
        before = self.database, dict(self.parameters), self._instants
        try:
            yield
        finally:
            self.database, self.parameters, self._instants = before

    def refuse(self, *names: str, because: str) -> None:
        """If one of these filters is set, which this form of the question cannot apply."""
        for name in names:
            if name in self.filters:
                reason = f"The {FILTERS[name].noun} cannot be applied: {because}."
                raise NotUnderstood(reason, CATALOG[self.name].examples)

    def note(self, text: str) -> None:
        self.notes.append(text)
