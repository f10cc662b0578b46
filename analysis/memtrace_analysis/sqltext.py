"""The SQL files under queries/, and SQL as text."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent
# A wheel has the queries inside the package, and a checkout beside it.
DIRECTORY = _PACKAGE / "queries" if (_PACKAGE / "queries").is_dir() else _PACKAGE.parents[1] / "queries"

_NOT_CODE = r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*\""""
_PARAMETER = re.compile(_NOT_CODE + r"|\$(?P<name>[A-Za-z_]\w*)", re.DOTALL)
_RELATION = re.compile(_NOT_CODE + r"|\b(?:FROM|JOIN)\s+(?P<name>\w+)|\b(?P<macro>_\w+)\(", re.DOTALL | re.IGNORECASE)


@functools.cache
def load(name: str) -> str:
    """The text of queries/NAME.sql."""
    return (DIRECTORY / f"{name}.sql").read_text(encoding="utf-8")


def used_parameters(sql: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `parameters` that `sql` mentions. DuckDB refuses the others."""
    names = {match["name"] for match in _PARAMETER.finditer(sql)}
    return {name: value for name, value in parameters.items() if name in names}


def mentioned_relations(sql: str) -> list[str]:
    """Names after FROM and JOIN, and of private macros. It is a quick guess that misses comma joins."""
    names = (match["name"] or match["macro"] for match in _RELATION.finditer(sql))
    return list(dict.fromkeys(name.lower() for name in names if name))


def inline(sql: str, parameters: Mapping[str, Any]) -> str:
    """`sql` with literals in place of its parameters, for a user to run."""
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
