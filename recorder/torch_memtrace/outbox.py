"""Rows and facts on their way from any thread to the writer. Nothing here blocks or touches a file."""

import json
from collections import deque
from collections.abc import Callable
from typing import Any

from torch_memtrace.columns import Row

_MOST_ROWS = 50_000


class Outbox:
    def __init__(self, now_ns: Callable[[], int]) -> None:
        self.now_ns = now_ns
        self.facts: dict[str, Any] = {}
        self._rows: deque[tuple[str, Row]] = deque()
        self._missing: dict[str, str] = {}

    def put(self, table: str, *row: Any) -> None:
        if len(self._rows) < _MOST_ROWS or table == "facts":
            self._rows.append((table, row))
        else:
            self.missing(table, "rows were dropped because the writer fell behind")

    def take(self) -> list[tuple[str, Row]]:
        return [self._rows.popleft() for _ in range(len(self._rows))]

    def set_facts(self, **facts: Any) -> None:
        for key, value in facts.items():
            if key not in self.facts or self.facts[key] != value:
                self.facts[key] = value
                self.put("facts", self.now_ns(), key, json.dumps(value, default=str))

    def merge_fact(self, key: str, **entries: Any) -> None:
        known = {name: value for name, value in entries.items() if value is not None}
        self.set_facts(**{key: self.facts.get(key, {}) | known})

    def list_fact(self, key: str, entry: dict[str, Any], most: int = 32) -> None:
        entries = self.facts.get(key, [])
        if entry not in entries and len(entries) < most:
            self.set_facts(**{key: [*entries, entry]})

    def missing(self, what: str, why: str) -> None:
        if what not in self._missing:
            self._missing[what] = why
            self.set_facts(missing=dict(self._missing))
