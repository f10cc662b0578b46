"""The rows of the small tables that wait to be written, from the job and from the samplers."""

import contextlib
import json
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.shared_memory import Channel
from torch_memtrace.common.messages import failure_of
from torch_memtrace.writing.batches import Row

_MAX_ROWS = 50_000


class Inbox:
    def __init__(self, channel: Channel, clock_offset_ns: int) -> None:
        self.channel, self._clock_offset_ns = channel, clock_offset_ns
        self.facts: dict[str, Any] = {}
        self._rows: deque[tuple[str, Row]] = deque()
        self._missing: dict[str, str] = {}
        self._printed: set[str] = set()

    def now_ns(self) -> int:
        return time.monotonic_ns() + self._clock_offset_ns

    def put(self, table: str, *row: Any) -> None:
        if len(self._rows) < _MAX_ROWS or table == "facts":
            self._rows.append((table, row))

    def take(self) -> list[tuple[str, Row]]:
        return [self._rows.popleft() for _ in range(len(self._rows))]

    def set_fact(self, key: str, value: Any, ts_ns: int | None = None) -> None:
        if key not in self.facts or self.facts[key] != value:
            self.facts[key] = value
            self.put("facts", ts_ns or self.now_ns(), key, json.dumps(value))

    def missing(self, what: str, why: str) -> None:
        if what not in self._missing:
            self._missing[what] = why
            self.set_fact("missing", dict(self._missing))

    def request_periodic_tasks(self) -> None:
        self.channel.words[layout.TASKS_ASKED] = time.monotonic_ns()

    def print_once(self, text: str, topic: str) -> None:
        if topic not in self._printed:
            self._printed.add(topic)
            self.channel.add_line(text)
            self.request_periodic_tasks()

    @contextlib.contextmanager
    def guard(self, part: str) -> Iterator[None]:
        """A failure inside costs that part of the trace, and never the writer."""
        try:
            yield
        except Exception as error:
            self.report_failure(part, error)

    def report_failure(self, part: str, error: Exception) -> None:
        reason, line = failure_of(part, error)
        self.missing(part, reason)
        self.print_once(line, part)
