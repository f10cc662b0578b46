"""What an importer makes of a file: one process's blocks and events, not yet numbered or written."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from memtrace_analysis.importers.sites import Sites
from torch_memtrace.schema import UNKNOWN, Kind


@dataclass(slots=True, eq=False)
class Block:
    """An allocation, a failed request, or a range of reserved memory."""

    device: int
    address: int
    bytes: int
    requested_bytes: int = UNKNOWN
    site_id: int = 0
    stream: int = 0
    pool: int = 0
    thread: int = 0
    phase: str | None = None
    freed_phase: str | None = None
    category: str | None = None
    allocation_id: int = 0
    allocated_ns: int = 0
    allocated_step: int = UNKNOWN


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


NO_BLOCK = Block(0, 0, 0)


@dataclass
class History:
    sites: Sites = field(default_factory=Sites)
    opening: list[Event] = field(default_factory=list)  # checkpoint rows: what is older than the first event
    events: list[Event] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    collectives: list[dict[str, Any]] = field(default_factory=list)  # each with end_ns besides the table's columns
    groups: list[dict[str, Any]] = field(default_factory=list)
