"""What an importer makes of a file: one process's blocks and events, not yet numbered or written."""

from __future__ import annotations

import enum
import heapq
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from memtrace_analysis.importers.sites import Sites
from torch_memtrace.replay.address_space import Block
from torch_memtrace.schema import Kind


class Mark(enum.IntEnum):
    """Events that have no row of their own among the event rows."""

    STEP_END = 100
    OOM = 101


class Event(NamedTuple):
    ts_ns: int
    kind: Kind | Mark
    block: Block
    # The device's totals afterwards, where the file states them. Otherwise they are sums.
    allocated: int | None = None
    reserved: int | None = None
    device_free: int | None = None


@dataclass
class History:
    sites: Sites = field(default_factory=Sites)
    opening: list[Event] = field(default_factory=list)  # checkpoint rows: what is older than the first event
    events: list[Event] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    collectives: list[dict[str, Any]] = field(default_factory=list)  # each with end_ns besides the table's columns
    groups: list[dict[str, Any]] = field(default_factory=list)

    def add_steps(self, ends_ns: list[int]) -> None:
        ends = [Event(end_ns, Mark.STEP_END, Block(0, 0, 0)) for end_ns in ends_ns]
        self.events = list(heapq.merge(self.events, ends, key=lambda event: event.ts_ns))
