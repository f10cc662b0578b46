"""Checks and messages for SQL that a user wrote."""

from __future__ import annotations

import contextlib
import difflib
import re
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

import duckdb
import pyarrow as pa

from memtrace_analysis.engine.definitions import public_views
from memtrace_analysis.errors import MemtraceError

_SCHEMA = "`memtrace sql --schema` describes the views and their columns."
# As the parser names SHOW TABLES, SHOW ALL TABLES, and the other ways to list the views.
_CATALOG = re.compile(
    r'"tables"|__show_tables_expanded|information_schema|pg_\w+|sqlite_\w+|duckdb_(views|columns|tables)'
)
_INDIRECT = {"query", "query_table"}  # these reach a view without naming it
_GARBLED_BY_ARROW = re.compile(r"\b(BIGNUM|VARINT|UHUGEINT|BIT|GEOMETRY|VARIANT|TIME WITH TIME ZONE)\b")
_TEMPORAL = re.compile(r"\b(DATE|TIME)")
_UNKNOWN_TABLE = re.compile(r"Table with name \"?(.*?)\"? does not exist")


def one_select(connection: duckdb.DuckDBPyConnection, text: str) -> str:
    """`text` with no closing semicolon, if it is one SELECT.

    This check is needed because a locked connection still allows DROP VIEW, and COPY into its spill directory.
    """
    if "\0" in text or text != text.encode(errors="replace").decode():
        raise MemtraceError("The SQL contains bytes that are not text. Write it in UTF-8.")
    statements = connection.extract_statements(text)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise MemtraceError(f"Give exactly one SELECT statement, such as: SELECT * FROM peaks\n{_SCHEMA}")
    content = bytearray(text.encode())
    for offset, _ in duckdb.tokenize(text):
        if content[offset : offset + 1] == b";":
            content[offset : offset + 1] = b" "
    return content.decode()


def needed(names: Sequence[str]) -> list[str]:
    """What must exist before a statement that mentions `names` can run."""
    needs_all = any(name in _INDIRECT or _CATALOG.fullmatch(name) for name in names)
    return [name.strip('"') for name in names] + (public_views() if needs_all else [])


def reads_only_the_catalog(names: Sequence[str], relations: Container[str]) -> bool:
    reads_the_run = any(name in _INDIRECT or name.strip('"') in relations for name in names)
    return not reads_the_run and any(map(_CATALOG.fullmatch, names))


def fetch(relation: duckdb.DuckDBPyRelation) -> pa.Table:
    """A column that Arrow or Python cannot hold, such as one with an infinite date, comes as DuckDB's text."""
    relation = relation.project("*")  # this renames duplicate columns, of which JSON would keep only the last
    kinds = list(map(str, relation.types))
    as_text = {index for index, kind in enumerate(kinds) if _GARBLED_BY_ARROW.search(kind)}
    rows = _with_text(relation, as_text)
    out_of_range = {
        index for index, kind in enumerate(kinds) if _TEMPORAL.search(kind) and not _converts(rows.column(index))
    }
    return _with_text(relation, as_text | out_of_range) if out_of_range else rows


def _with_text(relation: duckdb.DuckDBPyRelation, columns: set[int]) -> pa.Table:
    casts = (f"#{index + 1}::VARCHAR" if index in columns else f"#{index + 1}" for index in range(len(relation.types)))
    return relation.project(", ".join(casts)).to_arrow_table().rename_columns(relation.columns)


def _converts(column: pa.ChunkedArray) -> bool:
    try:
        column.to_pylist()
    except (OverflowError, ValueError):
        return False
    return True


def run_stoppably(
    connection: duckdb.DuckDBPyConnection,
    query: Callable[[], pa.Table],
    seconds: float | None,
    unwanted: Future[None] | None = None,
) -> pa.Table:
    """Run `query` on another thread, since DuckDB can ignore Ctrl-C until a query ends."""
    with ThreadPoolExecutor(1) as executor:
        running = executor.submit(query)
        try:
            awaited: list[Future[Any]] = [running, unwanted] if unwanted else [running]
            wait(awaited, seconds, FIRST_COMPLETED)
        finally:
            while not running.done():
                connection.interrupt()  # repeated, because one that falls between two statements is lost
                wait([running], 0.05)
        return running.result()


@contextlib.contextmanager
def explained_errors(seconds: float | None) -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException:
        raise MemtraceError(f"The query was stopped after {seconds:g} s. Narrow it, or use `memtrace sql`.") from None
    except duckdb.OutOfMemoryException:
        raise MemtraceError("The query needs more memory than its limit allows. Filter or aggregate earlier.") from None
    except duckdb.PermissionException:
        raise MemtraceError(f"SQL can read the trace's views, but no files. {_SCHEMA}") from None
    except duckdb.Error as error:
        if unknown := _UNKNOWN_TABLE.search(str(error)):
            views = public_views()
            near = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(unknown[1], views, 1))
            raise MemtraceError(f"There is no view {unknown[1]}.{near} The views are: {', '.join(views)}.") from None
        raise MemtraceError(f"{str(error).rstrip()}\n{_SCHEMA}") from None
