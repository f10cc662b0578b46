"""SQL over a run. Relations are built when a query first names them, so a question pays only for what it uses."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

import duckdb
import pyarrow as pa

from memtrace_analysis import catalog, sqltext, user_sql
from memtrace_analysis.arrays import with_integer_sums
from memtrace_analysis.connection import Held, connect, cores
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.relations import recorded, summarised
from memtrace_analysis.result import Result
from memtrace_analysis.store import Store
from torch_memtrace import schema

_TABLES: dict[str, Callable[[Database], pa.Table]] = {
    "_processes": lambda database: recorded.processes(database.run),
    "_facts": lambda database: recorded.facts(database.run),
    "_launcher_notes": lambda database: recorded.launcher_notes(database.run),
    "_noted_gaps": summarised.noted_gaps,
    "_gap_windows": summarised.gap_windows,
    "_moment_frees": summarised.moment_frees,
    "_shared_peaks": summarised.shared_peaks,
}
_UNKNOWN_NAME = re.compile(r"with name \"?(\w+)\"? does not exist")
_EVENT_STREAMS = 64
_BATCH_ROWS = 65_536


class Database:
    """One connection, for one thread at a time. Other threads take a clone."""

    def __init__(self, store: Store, memory_limit: str | None = None) -> None:
        self.store = store
        self._memory_limit = memory_limit
        self._connection = connect(cores(), store.scratch / uuid.uuid4().hex, memory_limit)
        self._defined: set[str] = set()

    @property
    def run(self) -> Run:
        return self.store.run

    @property
    def notes(self) -> list[str]:
        """What is missing from the trace, as far as the queries so far have read it."""
        return self.store.notes.all()

    def table(self, sql: str, /, **parameters: Any) -> pa.Table:
        return with_integer_sums(self._relation(sql, parameters).to_arrow_table())

    def rows(self, sql: str, /, **parameters: Any) -> list[dict[str, Any]]:
        return list(self.table(sql, **parameters).to_pylist())

    def batches(self, sql: str, /, **parameters: Any) -> Iterator[pa.RecordBatch]:
        """At least one batch. Finish with them before the next query."""
        with self._relation(sql, parameters).to_arrow_reader(_BATCH_ROWS) as reader:
            empty = True
            for batch in reader:
                empty = False
                yield with_integer_sums(batch)
            if empty:
                yield with_integer_sums(pa.RecordBatch.from_pylist([], reader.schema))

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
            relation = self._relation(text, parameters or {})
            return (relation if max_rows is None else relation.limit(max_rows + 1)).to_arrow_table()

        with user_sql.explained_errors(seconds):
            text = user_sql.one_select(self._connection, text)
            for name in user_sql.named_views(text):
                self._define(name)
            self._prepare(text)
            rows = user_sql.run_stoppably(self._connection, fetch, seconds, unwanted)
        cut = [f"Only the first {max_rows:,} rows are shown."] if max_rows is not None and len(rows) > max_rows else []
        return Result(user_sql.with_distinct_names(with_integer_sums(rows[:max_rows])), self.notes + cut)

    def clone(self, memory_limit: str | None = None) -> Database:
        return Database(self.store, memory_limit or self._memory_limit)

    def at(self, instants: str, /, **parameters: Any) -> Database:
        """A clone whose moments are the rows of the query `instants`: process_id, device, ts_ns and perhaps seq."""
        given = self.table(instants, **parameters)
        if "seq" not in given.column_names:
            given = given.append_column("seq", pa.nulls(len(given), pa.int64()))
        self.register(_given_instants=given)
        return Database(self.store.at(self.table(sqltext.load("summary/plans/given_instants"))), self._memory_limit)

    def register(self, **tables: pa.Table) -> None:
        """Let this connection's queries read `tables` by name."""
        for name, rows in tables.items():
            self._connection.register(name, Held(rows))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _relation(self, sql: str, parameters: Mapping[str, Any]) -> duckdb.DuckDBPyRelation:
        used = sqltext.used_parameters(sql, parameters) or None
        relation: duckdb.DuckDBPyRelation = self._bind(sql, lambda: self._connection.sql(sql, params=used))
        return relation

    def _prepare(self, sql: str) -> None:
        for name in sqltext.mentioned_relations(sql):
            self._define(name)

    def _bind(self, sql: str, bind: Callable[[], Any]) -> Any:
        self._prepare(sql)
        while True:
            try:
                return bind()
            except duckdb.CatalogException as error:  # a relation that was named in some unusual way
                match = _UNKNOWN_NAME.search(str(error))
                if not match or not self._define(match[1].lower()):
                    raise

    def _define(self, name: str) -> bool:
        """Make `name` known to this connection, if it is a relation of ours. True if that changed anything."""
        if name in self._defined:
            return False
        self._defined.add(name)  # now, because a definition can mention its own name
        try:
            return self._create(name)
        except BaseException:
            self._defined.discard(name)
            raise

    def _create(self, name: str) -> bool:
        store, definition = self.store, catalog.definitions().get(name)
        if definition is not None:
            if (query := definition.query) is None:
                self._bind(definition.sql, lambda: self._connection.execute(definition.sql))
                return True
            rows = store.table(name, lambda: self._compute(query, definition.follows_instants))
        elif name in _TABLES:
            rows = store.table(name, lambda: _TABLES[name](self))
        elif name.startswith("_summary_") and (part := name.removeprefix("_summary_")) in summarised.SUMMARIES:
            rows = store.once("overview", lambda: summarised.overview(self))[part]
        elif name.startswith("_raw_") and (table := name.removeprefix("_raw_")) in schema.TABLES:
            if table == "events" or not recorded.is_small(table, self.run):
                self._connection.register(name, recorded.stream(table, self.run.processes, store.notes))
                return True
            rows = store.table(name, lambda: recorded.read(table, self.run.processes, store.notes))
        elif name == "_events":
            self._create_events()
            return True
        else:
            return False
        self._connection.register(name, Held(rows))
        return True

    def _compute(self, query: str, follows_instants: bool) -> pa.Table:
        if self.store.base is None or follows_instants:
            return self.table(query)
        with Database(self.store.base, self._memory_limit) as usual:  # a shared table must not see our instants
            return usual.table(query)

    def _create_events(self) -> None:
        """Processes are streams of their own with constant columns, so that a filter on them skips whole files."""
        members, selects = self.run.processes, []
        for process in members[:_EVENT_STREAMS]:
            name = f"_events_{process.process_id}"
            self._connection.register(name, recorded.stream("events", [process], self.store.notes))
            host, rank = sqltext.literal(process.host), sqltext.literal(process.rank)
            selects.append(
                f"SELECT {process.process_id} AS process_id, {host}::VARCHAR AS host, {rank}::INTEGER AS rank,"
                f" * EXCLUDE (process_id) FROM {name}"
            )
        if (others := members[_EVENT_STREAMS:]) or not selects:
            self._define("_processes")
            self._connection.register("_events_rest", recorded.stream("events", others, self.store.notes))
            selects.append(
                "SELECT process_id, host, rank, e.* EXCLUDE (process_id)"
                " FROM _events_rest e LEFT JOIN _processes USING (process_id)"
            )
        self._connection.execute("CREATE VIEW _events AS " + " UNION ALL ".join(selects))
