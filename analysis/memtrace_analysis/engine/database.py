"""A session over a run. Tables are computed when a query first names them, so a question pays only for what it uses."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine import packed, syntax, user_sql
from memtrace_analysis.engine.arrays import with_integer_sums
from memtrace_analysis.engine.definitions import Definition, public_views
from memtrace_analysis.engine.session import Session, cores
from memtrace_analysis.engine.workspace import Computed, Workspace
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.result import Result

_SMALL_RUN_BYTES = 1 << 20  # its queries take longer to plan than to run, so more threads only add overhead


@dataclass(frozen=True)
class Source:
    """A table that Python makes, because it reads files or is sequential by nature."""

    make: Callable[[Database], Computed]
    follows_instants: bool = False
    is_cached: bool = True


class Database(Session):
    """For one thread at a time. Another thread must use a clone."""

    def __init__(
        self,
        workspace: Workspace,
        relations: Mapping[str, Definition | Source],
        memory_limit: str | None = None,
        instants: list[dict[str, Any]] | None = None,
    ) -> None:
        is_small = workspace.run.disk_bytes <= _SMALL_RUN_BYTES
        super().__init__(1 if is_small else cores(), workspace.scratch / uuid.uuid4().hex, memory_limit)
        self._has_small_results = is_small
        self.workspace, self.run = workspace, workspace.run
        self._relations, self._memory_limit, self.instants = relations, memory_limit, instants

    @property
    def notes(self) -> list[str]:
        """What is missing from the trace, as far as the queries so far have read it."""
        return self.workspace.notes.all()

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

        The time limit does not count computing the tables that it reads.
        """

        def fetch() -> pa.Table:
            with session._prepared(mentions, parameters or {}) as values:
                relation = session._connection.sql(text, params=values)
                return user_sql.fetch(relation if max_rows is None else relation.limit(max_rows + 1))

        with user_sql.explained_errors(seconds):
            text = user_sql.one_select(self._connection, text)
            names, _ = mentions = syntax.parse(self._connection, text)
            only_lists_views = user_sql.reads_only_the_catalog(names, self._relations)
            with self._catalog() if only_lists_views else contextlib.nullcontext(self) as session:
                session._ensure_exist(user_sql.needed(names))
                rows = user_sql.run_stoppably(session._connection, fetch, seconds, unwanted)
        cut = [f"Only the first {max_rows:,} rows are shown."] if max_rows is not None and len(rows) > max_rows else []
        return Result(with_integer_sums(rows[:max_rows]), self.notes + cut)

    def cached_table(self, sql: str, /, **values: Any) -> pa.Table:
        """As `table`, but the result is cached, so that asking again does not compute the tables that `sql` reads."""
        if self.instants is not None:
            return self.table(sql, **values)
        return self.workspace.whole_table(repr((sql, values)), lambda: self.table(sql, **values))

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
        """A session in which the public views are empty tables, and no other name exists."""
        catalog = Database(self.workspace, {}, self._memory_limit)
        for view, rows in self.workspace.once("catalog", self._empty_views).items():
            catalog._register(view, rows)
        return catalog

    def _empty_views(self) -> dict[str, pa.Table]:
        """All traces have the same columns, so this uses an empty one, which is quick."""
        with contextlib.closing(Workspace(Run.empty())) as workspace, Database(workspace, self._relations) as empty:
            return {view: empty.table(f"FROM {view} LIMIT 0") for view in public_views()}

    def _provide(self, name: str) -> None:
        relation = self._relations.get(name)
        if isinstance(relation, Definition) and relation.kind != "TABLE":
            self._create(relation)
        elif relation is None:
            return
        elif self.instants is not None and relation.follows_instants:
            rows = self._compute(relation)
            self._register(name, packed.held(rows) if isinstance(rows, list) else rows)
        else:
            is_cached = isinstance(relation, Definition) or relation.is_cached
            self._register(name, self.workspace.table(name, lambda: self._compute_shared(relation), is_cached))

    def _compute_shared(self, relation: Definition | Source) -> Computed:
        if self.instants is None:
            return self._compute(relation)
        with self.clone() as usual:  # a shared table must not depend on this session's own moments
            return usual._compute(relation)

    def _compute(self, relation: Definition | Source) -> Computed:
        if isinstance(relation, Source):
            return relation.make(self)
        if self._has_small_results:
            return self.table(relation.select)
        return packed.pack_batches(self.batches(relation.select))
