"""The files under queries/. One that holds a CREATE defines a name that any other can use; the rest are queries."""

from __future__ import annotations

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel has the queries inside the package, and a checkout beside it.
DIRECTORY = PACKAGE / "queries" if (PACKAGE / "queries").is_dir() else PACKAGE.parents[1] / "queries"
FOLLOWS_INSTANTS = "-- Computed again for the points in time that Database.at chooses.\n"  # in a table's comment
_HEAD = re.compile(r"^CREATE (TABLE|VIEW|MACRO) (\w+)(?:\([^)]*\))? AS( TABLE)?\s", re.MULTILINE)


@dataclass(frozen=True)
class Definition:
    """A TABLE is computed once. A VIEW or a MACRO becomes part of each query that names it."""

    kind: str
    text: str  # with its comments
    select: str  # its body, as a statement

    @property
    def follows_instants(self) -> bool:
        return FOLLOWS_INSTANTS in self.text


@functools.cache
def load(path: str) -> str:
    """The text of queries/PATH.sql."""
    return (DIRECTORY / f"{path}.sql").read_text(encoding="utf-8")


def defined_in(text: str) -> dict[str, Definition]:
    """Small macros can share a file, with a semicolon after each."""
    found = {}
    for statement in text.split(";\n"):
        if head := _HEAD.search(statement):
            is_expression = head[1] == "MACRO" and not head[3]
            body = statement[head.end() :]
            found[head[2]] = Definition(head[1], statement, f"SELECT {body}" if is_expression else body)
    return found


def source_files(directory: Path, suffix: str) -> list[str]:
    """`Path.rglob` takes several times as long."""
    return [f"{folder}/{name}" for folder, _, names in os.walk(directory) for name in names if name.endswith(suffix)]


@functools.cache
def definitions() -> dict[str, Definition]:
    texts = (Path(path).read_bytes().decode() for path in source_files(DIRECTORY, ".sql"))
    return dict(sorted(entry for text in texts for entry in defined_in(text).items()))


def public_views() -> list[str]:
    return [name for name in definitions() if not name.startswith("_")]
