"""From a query under queries/findings to findings: run it, group its rows, and fill in what the rows already say."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from memtrace_analysis.engine import syntax
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings.context import Context
from memtrace_analysis.findings.finding import Finding, Subject
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.result import Row
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

Labels = Mapping[str, str | Iterable[str] | None]  # a label can have one line, several or none
_COMMENT_LINE = re.compile(r"^ *--.*\n", re.MULTILINE)
_HOST_DEVICES = {"cpu": "the CPU", "pinned": "pinned host memory"}


@dataclass(frozen=True)
class Evidence:
    """Rows of a query, the worst first, and the SQL with which a user gets the same rows."""

    context: Context
    kind: str
    rows: list[Row]
    sql: str

    @classmethod
    def query(cls, context: Context, name: str, /, **parameters: Any) -> Evidence:
        """Run queries/findings/KIND/evidence.sql if `name` is KIND, or another query there if it is KIND/QUERY."""
        kind, _, query = name.partition("/")
        sql = load(f"findings/{kind}/{query or 'evidence'}")
        rows = context.run.with_process_names(context.database.cached_table(sql, **parameters).to_pylist())
        return cls(context, kind, rows, syntax.inline(_COMMENT_LINE.sub("", sql), parameters).strip())

    def narrowed(self, rows: list[Row], *columns: str) -> Evidence:
        """Only `rows`, which the SQL selects by their values in `columns`."""
        conditions = " AND ".join(_condition(name, list(dict.fromkeys(row[name] for row in rows))) for name in columns)
        return replace(self, rows=rows, sql=f"SELECT * FROM (\n{self.sql}\n) WHERE {conditions}")

    def grouped(self, *columns: str) -> list[Evidence]:
        """The rows that agree in `columns`, in order of first appearance."""
        groups: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
        for row in self.rows:
            groups[tuple(row[name] for name in columns)].append(row)
        return [self] if len(groups) == 1 else [self.narrowed(rows, *columns) for rows in groups.values()]

    @property
    def process(self) -> Process:
        """The worst row's."""
        return next(each for each in self.context.run.processes if each.process_id == self.rows[0]["process_id"])

    def size(self, column: str) -> str:
        """The worst row's."""
        return format_size(self.rows[0][column])

    def sizes(self, column: str) -> str:
        """Such as `8 MiB`, or `8 MiB to 9 MiB each`."""
        return words.size_range(row[column] for row in self.rows) + words.either(self.rows, "", " each")

    def amount(self, column: str) -> str:
        """Such as `8 MiB on cuda:0`, or `8 MiB each on their GPUs`."""
        return f"{self.sizes(column)} on {self.devices}"

    @property
    def devices(self) -> str:
        devices = sorted({row["device"] for row in self.rows})
        named = words.listed(_HOST_DEVICES.get(name, name) for name in devices)
        are_gpus = len(devices) > 1 and all(name.startswith("cuda") for name in devices)
        return words.either(self.rows, named, "their GPUs") if are_gpus else named

    def ranks_and(self, verb: str) -> str:
        """Given `hold`, such as `Rank 0 holds` or `Ranks 0-3 hold`."""
        return f"{words.subject(self.rows)} {words.either(self.rows, verb + 's', verb)}"

    @property
    def it(self) -> str:
        """The subject of a sentence that has the worst row's figures."""
        return words.either(self.rows, "It", words.subject(self.rows[:1]))

    def on_rank(self, question: str) -> str:
        """`question`, about the worst row's process."""
        worst = self.rows[0]
        if worst["rank"] is None:
            return f"{question} on pid {worst['process_pid']}" if worst.get("process_pid") else question
        return f"{question} on rank {worst['rank']}"

    def facts(self, columns: str, **more: Any) -> dict[str, Any]:
        """The worst row's values, and under `ranges` the lowest and highest of each size in which the rows differ."""
        facts = picked(self.rows[0], columns)
        sizes = ({row[name] for row in self.rows} - {None} if name.endswith("bytes") else () for name in facts)
        ranges = {name: [min(each), max(each)] for name, each in zip(facts, sizes, strict=True) if len(each) > 1}
        return facts | more | ({"ranges": ranges} if ranges else {})

    def finding(self, labels: Labels | None = None, **fields: Any) -> Finding:
        """Unless `fields` say otherwise, it is about every row's memory, at the worst row's device and line."""
        usual: dict[str, Any] = {name: self.rows[0].get(name) for name in ("device", "file", "line")}
        usual["ranks"] = words.ranks_of(self.rows)
        usual["subjects"] = self.subjects
        labelled = []
        for label, texts in (labels or {}).items():
            for index, text in enumerate(filter(None, [texts] if isinstance(texts, str | None) else texts)):
                labelled.append(("" if index else label, text))
        return Finding(kind=self.kind, evidence_sql=self.sql, labelled=labelled, **usual | fields)

    @property
    def subjects(self) -> list[Subject]:
        return [
            Subject(process_id, row.get("device"), site_id)
            for row in self.rows
            for process_id in row.get("process_ids") or [row["process_id"]]
            for site_id in row.get("site_ids") or [None]
        ]


Describe = Callable[[Evidence, Row], Finding | None]
Find = Callable[[Context], Iterable[Finding]]


def rule(query: str, *columns: str, only_if: Iterable[str] = (), **parameters: Any) -> Callable[[Describe], Find]:
    """Make a `find` from a function that describes one group of the query's rows, given the group and its worst row.

    The rows are grouped by `columns`. The query runs only if `Context.has` each of `only_if`.
    """

    def decorate(describe: Describe) -> Find:
        def find(context: Context) -> Iterable[Finding]:
            if not all(map(context.has, only_if)):
                return []
            groups = Evidence.query(context, query, **parameters).grouped(*columns)
            return filter(None, (describe(group, group.rows[0]) for group in groups))

        return find

    return decorate


def picked(row: Row, columns: str) -> dict[str, Any]:
    """`columns` has spaces between their names."""
    return {name: float(row[name]) if isinstance(row[name], Decimal) else row[name] for name in columns.split()}


def entries(rows: Iterable[Row] | None, columns: str) -> list[dict[str, Any]]:
    return [picked(row, columns) for row in rows or ()]


def _condition(name: str, values: list[Any]) -> str:
    return f"{name} IS NULL" if values == [None] else f"{name} IN ({', '.join(map(syntax.literal, values))})"
