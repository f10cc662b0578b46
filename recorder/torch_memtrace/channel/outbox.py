"""Rows and facts on their way from any thread to the writer. Nothing here waits or touches a file."""

import _thread
import json
import os
from collections import deque
from collections.abc import Callable
from typing import Any

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.shared_memory import Channel

_MAX_UNREAD_BYTES = 8 << 20
_encode = json.JSONEncoder(default=str, separators=(",", ":")).encode


class Outbox:
    def __init__(self, channel: Channel, now_ns: Callable[[], int]) -> None:
        self.channel, self.now_ns = channel, now_ns
        self.facts: dict[str, Any] = {}
        self.missed: dict[str, str] = {}
        self._waiting: deque[tuple[int, bytes]] = deque()
        self._lock, self._is_sending = _thread.RLock(), False
        self._pid = os.getpid()

    def put(self, table: str, *row: Any) -> None:
        if self.channel.unread_bytes() < _MAX_UNREAD_BYTES:
            self.tell(table, *row)
        else:
            self.missing(table, "rows were dropped because the writer fell behind")

    def tell(self, what: str, *values: Any) -> None:
        """Send a row, or one of the things that `Writer` has an `_on_` method for."""
        self.send(layout.JSON, _encode([what, *values]).encode())

    def send(self, kind: int, content: bytes) -> None:
        if os.getpid() != self._pid:  # forked by native code, which runs none of Python's fork handlers
            return
        self._waiting.append((kind, content))
        with self._lock:
            # A signal handler or a finalizer can come in here again, and leaves its message to the outer call.
            while self._waiting and not self._is_sending:
                try:
                    self._is_sending = True
                    self.channel.send(*self._waiting.popleft())
                finally:
                    self._is_sending = False

    def set_facts(self, **facts: Any) -> None:
        for key, value in facts.items():
            if key not in self.facts or self.facts[key] != value:
                self.facts[key] = value
                self.tell("fact", self.now_ns(), key, value)

    def merge_fact(self, key: str, **entries: Any) -> None:
        known = {name: value for name, value in entries.items() if value is not None}
        self.set_facts(**{key: self.facts.get(key, {}) | known})

    def list_fact(self, key: str, entry: dict[str, Any], most: int = 32) -> None:
        entries = self.facts.get(key, [])
        if entry not in entries and len(entries) < most:
            self.set_facts(**{key: [*entries, entry]})

    def missing(self, what: str, why: str) -> None:
        if what not in self.missed:
            self.missed[what] = why
            self.tell("missing", what, why)
