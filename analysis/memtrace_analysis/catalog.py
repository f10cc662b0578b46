"""The relations that the files under queries/views/ define."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from memtrace_analysis import sqltext

_TABLE = re.compile(r"^CREATE TABLE \w+ AS\s", re.MULTILINE)


@dataclass(frozen=True)
class Definition:
    path: Path

    @functools.cached_property
    def sql(self) -> str:
        return self.path.read_text(encoding="utf-8")

    @property
    def query(self) -> str | None:
        """The SELECT of a table, which is computed once. None for a view or a macro."""
        match = _TABLE.search(self.sql)
        return self.sql[match.end() :] if match else None

    @property
    def follows_instants(self) -> bool:
        """Whether Database.at changes it."""
        return self.path.parent.name == "moments"


@functools.cache
def definitions() -> dict[str, Definition]:
    return {path.stem: Definition(path) for path in sorted((sqltext.DIRECTORY / "views").rglob("*.sql"))}


def public_views() -> list[str]:
    return sorted(name for name in definitions() if not name.startswith("_"))
