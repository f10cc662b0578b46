"""The reference of the public views, taken from the comments in their SQL."""

from __future__ import annotations

import re

import pyarrow as pa

from memtrace_analysis.engine.definitions import FOLLOWS_INSTANTS, definitions, public_views
from memtrace_analysis.engine.relations import layouts

_COMMENTED_COLUMN = re.compile(r"(\w+),?  -- (.+)$", re.MULTILINE)
_INHERITED = re.compile(r"^-- Other columns are as in (.+)\.\n", re.MULTILINE)
_COMMON = "devices"  # its comments serve for process_id, host, rank and the device's columns everywhere
_TYPES = {"int8": "TINYINT", "int32": "INTEGER", "int64": "BIGINT", "string": "VARCHAR", "bool": "BOOLEAN"}


def summary(view: str) -> str:
    """The comment at the top of the view's file, with a blank line between paragraphs."""
    header = _INHERITED.sub("", definitions()[view].text.replace(FOLLOWS_INSTANTS, "")).partition("CREATE ")[0]
    paragraphs = re.sub(r"^-- ?", "", header, flags=re.MULTILINE).strip().split("\n\n")
    return "\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)


def describe() -> pa.Table:
    """Every public column."""
    rows = [
        {"view": view, "column": name, "type": _type_name(kind), "description": _comment(view, name)}
        for view, layout in layouts().items()
        for name, kind in zip(layout.names, layout.types, strict=True)
    ]
    return pa.Table.from_pylist(rows)


def markdown() -> str:
    columns, lines = describe().to_pylist(), []
    for view in public_views():
        lines += [f"## {view}", "", summary(view), "", "| Column | Type | Meaning |", "|---|---|---|"]
        lines += [f"| `{c['column']}` | {c['type']} | {c['description']} |" for c in columns if c["view"] == view]
        lines.append("")
    return "\n".join(lines)


def _comment(view: str, column: str) -> str | None:
    sql = definitions()[view].text
    inherited = _INHERITED.search(sql)
    others = inherited[1].split(" and ") if inherited else [] if view == _COMMON else [_COMMON]
    own = dict(_COMMENTED_COLUMN.findall(sql)).get(column)
    return own or next(filter(None, (_comment(other, column) for other in others)), None)


def _type_name(kind: pa.DataType) -> str:
    if hasattr(kind, "value_type"):
        return f"{_type_name(kind.value_type)}[]"
    if kind.num_fields:
        return f"STRUCT({', '.join(field.name for field in kind)})"
    return _TYPES.get(str(kind), str(kind))
