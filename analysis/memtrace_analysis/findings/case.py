"""What a diagnosis works with: the trace, its own query, and a way to say what it could not check."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memtrace_analysis.engine import syntax
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.result import Row
from memtrace_analysis.whatif.predictor import Predictor, devices_of, ending_at

_COMMENT_LINE = re.compile(r"^ *--.*\n", re.MULTILINE)


@dataclass(frozen=True)
class Evidence:
    """The rows of a query, and the text with which a user gets the same rows."""

    rows: list[Row]
    text: str

    def sql(self, **columns: Any) -> str:
        """Narrowed to the rows in which each of `columns` has the given value, or one of a list of values."""
        if not columns:
            return self.text
        conditions = " AND ".join(_condition(name, value) for name, value in columns.items())
        return f"SELECT * FROM (\n{self.text}\n) WHERE {conditions}"

    def grouped(self, *columns: str) -> list[tuple[list[Row], str]]:
        """The rows that agree in `columns`, in order of first appearance, each with the SQL that selects them."""
        groups: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
        for row in self.rows:
            groups[tuple(row[name] for name in columns)].append(row)
        if len(groups) == 1:
            return [(self.rows, self.text)]
        return [(rows, self.sql(**dict(zip(columns, key, strict=True)))) for key, rows in groups.items()]


class Case:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.notes: list[str] = []
        self.unchecked: dict[str, list[str]] = defaultdict(list)  # kinds, by reason
        self.broken: list[str] = []  # kinds whose diagnosis raised
        self._predictors: dict[tuple[object, ...], Predictor] = {}

    def evidence(self, kind: str, query: str = "evidence", /, **parameters: Any) -> Evidence:
        """Run queries/findings/KIND/QUERY.sql."""
        sql = load(f"findings/{kind}/{query}")
        text = syntax.inline(_COMMENT_LINE.sub("", sql), parameters).strip()
        return Evidence(self.database.run.named(self.database.remembered(sql, **parameters).to_pylist()), text)

    def has(self, rows: str) -> bool:
        """Whether `FROM rows` gives any. Asking first can spare a diagnosis the tables that only it would need."""
        return len(self.database.remembered(f"SELECT 1 FROM {rows} LIMIT 1")) > 0

    def note(self, text: str) -> None:
        self.notes.append(text)

    def cannot_check(self, kind: str, reason: str) -> None:
        """`reason` completes "Not checked, because ...". Kinds with the same reason share a note."""
        self.unchecked[reason].append(kind)

    def reasons_against(self, kind: str) -> list[str]:
        return [reason for reason, kinds in self.unchecked.items() if kind in kinds]

    def predictor(self, process_id: int, device: str | None, oom: Row | None = None) -> Predictor | None:
        """With `oom`, the history ends at that failure, though the job may have survived it."""
        found = next((row for row in self._devices if (row["process_id"], row["device"]) == (process_id, device)), None)
        if found is None:
            return None
        if oom is not None:
            (failure,) = self.database.rows("SELECT * FROM ooms WHERE oom_id = $oom_id", oom_id=oom["oom_id"])
            found = ending_at(found, failure)
        key = process_id, device, found["failure"] and found["failure"]["oom_id"]
        return self._predictors.setdefault(key, Predictor(self.database, found))

    @functools.cached_property
    def _devices(self) -> list[Row]:
        return devices_of(self.database)

    def facts(self, process_id: int) -> Mapping[str, Any]:
        return next((p.facts for p in self.database.run.processes if p.process_id == process_id), {})


def _condition(name: str, value: Any) -> str:
    if isinstance(value, list):
        return f"list_contains({syntax.literal(value)}, {name})"
    return f"{name} IS NULL" if value is None else f"{name} = {syntax.literal(value)}"
