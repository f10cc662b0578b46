"""The reference of the public views, taken from the comments in their SQL."""

from __future__ import annotations

import functools
import re

import pyarrow as pa

from memtrace_analysis.engine.definitions import FOLLOWS_INSTANTS, definitions, public_views
from memtrace_analysis.engine.relations import open_database
from memtrace_analysis.readers.runs import Run

_COMMENTED_COLUMN = re.compile(r"(\w+),?  -- (.+)$", re.MULTILINE)
_INHERITED = re.compile(r"^-- Other columns are as in (.+)\.\n", re.MULTILINE)
_COMMON = "devices"  # its comments serve for process_id, host, rank and the device's columns everywhere
_COLUMNS = """SELECT table_name AS view, column_name AS "column", data_type AS type
    FROM information_schema.columns ORDER BY table_name, ordinal_position"""


def summary(view: str) -> str:
    """The comment at the top of the view's file, with a blank line between paragraphs."""
    header = _INHERITED.sub("", definitions()[view].text.replace(FOLLOWS_INSTANTS, "")).partition("CREATE ")[0]
    paragraphs = re.sub(r"^-- ?", "", header, flags=re.MULTILINE).strip().split("\n\n")
    return "\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)


@functools.cache
def describe() -> pa.Table:
    """Every public column."""
    with open_database(Run.empty()) as empty:
        rows = empty.select(_COLUMNS).rows.to_pylist()
    return pa.Table.from_pylist([row | {"description": _comment(row["view"], row["column"])} for row in rows])


def markdown() -> str:
    columns, lines = describe().to_pylist(), []
    for view in public_views():
        lines += [f"## {view}", "", summary(view), "", "| Column | Type | Meaning |", "|---|---|---|"]
        lines += [f"| `{c['column']}` | {c['type']} | {c['description']} |" for c in columns if c["view"] == view]
        lines.append("")
    return "\n".join(lines)


def _comment(view: str, column: str) -> str | None:
    sql = definitions()[view].text
    if own := dict(_COMMENTED_COLUMN.findall(sql)).get(column):
        return str(own)
    if inherited := _INHERITED.search(sql):
        return next(filter(None, (_comment(other, column) for other in inherited[1].split(" and "))), None)
    return None if view == _COMMON else _comment(_COMMON, column)
