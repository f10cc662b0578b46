"""SQL as text: what DuckDB's parser finds in it, and how values are written into it for a user to run."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import duckdb

_PARSE = "SELECT json_serialize_sql($1, skip_null := true, skip_empty := true, skip_default := true)"
_MAX_REMEMBERED = 2000  # a service's visitors can send any number of statements
_PARAMETER = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|\$(?P<name>[A-Za-z_]\w*)""", re.DOTALL)


class Mentions(NamedTuple):
    names: tuple[str, ...]  # of relations, functions and schemas, in lower case
    parameters: frozenset[str]


_parsed: dict[str, Mentions] = {}


def mentions(connection: duckdb.DuckDBPyConnection, select: str) -> Mentions:
    """Nothing, if the text is not a SELECT. Running it then gives the error."""
    if known := _parsed.get(select):
        return known
    if len(_parsed) > _MAX_REMEMBERED:
        _parsed.clear()
    names: dict[str, None] = {}
    parameters = set()

    def visit(node: dict[str, Any]) -> None:
        for key in ("table_name", "function_name", "schema_name"):
            if key in node:
                names[node[key].lower()] = None
        if node.get("class") == "PARAMETER":
            parameters.add(node["identifier"])

    json.loads(connection.execute(_PARSE, [select]).fetchall()[0][0], object_hook=visit)
    return _parsed.setdefault(select, Mentions(tuple(names), frozenset(parameters)))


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
