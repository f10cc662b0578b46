"""SQL as text: what DuckDB's parser finds in it, and how values are written into it for a user to run."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import duckdb

_PARSE = "SELECT json_serialize_sql($1, skip_null := true, skip_empty := true, skip_default := true)"
_TEXT = r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*\""""
_PARAMETER = re.compile(_TEXT + r"|\$(?P<name>[A-Za-z_]\w*)", re.DOTALL)
_MENTION = re.compile(_TEXT + r"|\$(\w+)|\b(_\w+)|\b(?:FROM|JOIN)\s+([a-z]\w*)", re.DOTALL)


class Mentions(NamedTuple):
    names: tuple[str, ...]
    parameters: frozenset[str]


def mentions(select: str) -> Mentions:
    """For memtrace's own SQL, in which a name is private, or follows FROM or JOIN. Parsing it would take far longer."""
    found = _MENTION.findall(select)
    names = dict.fromkeys(private or public for _, private, public in found if private or public)
    return Mentions(tuple(names), frozenset(parameter for parameter, _, _ in found if parameter))


def parse(connection: duckdb.DuckDBPyConnection, select: str) -> Mentions:
    """For any SQL: its relations, functions and schemas, in lower case. Nothing, if it is not a SELECT."""
    names: dict[str, None] = {}
    parameters = set()

    def visit(node: dict[str, Any]) -> None:
        for key in ("table_name", "function_name", "schema_name"):
            if key in node:
                names[node[key].lower()] = None
        if node.get("class") == "PARAMETER":
            parameters.add(node["identifier"])

    json.loads(connection.execute(_PARSE, [select]).fetchall()[0][0], object_hook=visit)
    return Mentions(tuple(names), frozenset(parameters))


def inline(sql: str, parameters: Mapping[str, Any]) -> str:
    """`sql` with literals in place of its parameters."""
    return _PARAMETER.sub(lambda match: literal(parameters[match["name"]]) if match["name"] else match[0], sql)


def literal(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"({value})" if value < 0 else str(value)  # a minus before a minus would open a comment
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    quoted = "'" + str(value).replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in quoted else quoted
