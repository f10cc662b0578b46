"""A session over a run. Tables are computed when a query first names them, so a question pays only for what it uses."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine import user_sql
from memtrace_analysis.engine.arrays import with_integer_sums
from memtrace_analysis.engine.definitions import Definition, public_views
from memtrace_analysis.engine.session import Session, Stream, cores
from memtrace_analysis.engine.workspace import Workspace
from memtrace_analysis.result import Result


@dataclass(frozen=True)
class Source:
    """A table that Python makes, because it reads files or is sequential by nature."""

    make: Callable[[Database], pa.Table | Stream]
    follows_instants: bool = False
    is_cached: bool = True


class Database(Session):
    """Other threads take a clone."""

    def __init__(
        self,
        workspace: Workspace,
        relations: Mapping[str, Definition | Source],
        memory_limit: str | None = None,
        instants: list[dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(cores(), workspace.scratch / uuid.uuid4().hex, memory_limit)
        self.workspace, self.run = workspace, workspace.run
        self._relations, self._memory_limit, self.instants = relations, memory_limit, instants

    @property
    def notes(self) -> list[str]:
        """What is missing from the trace, as far as the queries so far have read it."""
        return self.workspace.caveats.all()

    def select(
        self,
        text: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        max_rows: int | None = None,
        seconds: float | None = None,
        unwanted: Future[None] | None = None,
    ) -> Result:
        """Run a user's SQL, which must be one SELECT, for at most `seconds` or until `unwanted` is done.

        The time limit leaves out building the relations.
        """

        def fetch() -> pa.Table:
            with self._prepared(text, parameters or {}) as values:
                relation = self._connection.sql(text, params=values)
                return user_sql.fetch(relation if max_rows is None else relation.limit(max_rows + 1))

        with user_sql.explained_errors(seconds):
            text = user_sql.one_select(self._connection, text)
            names = self.names_in(text)
            if self._relations and user_sql.reads_only_the_catalog(names, self._relations):
                with self._catalog() as catalog:
                    return catalog.select(text, parameters, max_rows=max_rows, seconds=seconds, unwanted=unwanted)
            self._learn(*user_sql.needed(names))
            rows = user_sql.run_stoppably(self._connection, fetch, seconds, unwanted)
        cut = [f"Only the first {max_rows:,} rows are shown."] if max_rows is not None and len(rows) > max_rows else []
        return Result(user_sql.with_distinct_names(with_integer_sums(rows[:max_rows])), self.notes + cut)

    def remembered(self, sql: str, /, **values: Any) -> pa.Table:
        """As `table`, but kept like a CREATE TABLE's rows, so that asking again needs none of what it names."""
        if self.instants is not None:
            return self.table(sql, **values)
        return self.workspace.table(repr((sql, values)), lambda: self.table(sql, **values), is_cached=True)

    def clone(self, memory_limit: str | None = None) -> Database:
        return Database(self.workspace, self._relations, memory_limit or self._memory_limit)

    def at(self, instants: str, /, **arguments: Any) -> Database:
        """A clone whose moments are the rows of the query `instants`: process_id, device, ts_ns and perhaps seq."""
        return Database(self.workspace, self._relations, self._memory_limit, self.rows(instants, **arguments))

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _catalog(self) -> Database:
        """A session that has the public views, empty, and none of what they are made from."""
        catalog = Database(self.workspace, {}, self._memory_limit)
        for view in public_views():
            catalog._register(view, self.table(f"FROM _empty_{view}"))
        return catalog

    def _provide(self, name: str) -> None:
        relation = self._relations.get(name)
        if isinstance(relation, Definition) and relation.kind != "TABLE":
            self._create(relation)
        elif relation is None:
            return
        elif self.instants is not None and relation.follows_instants:
            self._register(name, self._compute(relation))
        else:
            is_cached = isinstance(relation, Definition) or relation.is_cached
            self._register(name, self.workspace.table(name, lambda: self._compute_shared(relation), is_cached))

    def _compute_shared(self, relation: Definition | Source) -> pa.Table | Stream:
        if self.instants is None:
            return self._compute(relation)
        with self.clone() as usual:  # what all sessions share must not see this one's instants
            return usual._compute(relation)

    def _compute(self, relation: Definition | Source) -> pa.Table | Stream:
        return self.table(relation.select) if isinstance(relation, Definition) else relation.make(self)
