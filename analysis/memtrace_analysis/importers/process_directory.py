"""Number an imported history's events, and write it as the directory of an ordinary process."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from memtrace_analysis.importers.categories import categorise
from memtrace_analysis.importers.history import Event, History, Mark
from memtrace_analysis.importers.windows import Windows
from memtrace_analysis.readers.writing import write_table
from torch_memtrace import schema
from torch_memtrace.replay.address_space import AddressSpace, Block, Ranges, gaps
from torch_memtrace.schema import UNKNOWN, Kind

EVENTS_PER_FILE = 1_000_000
_ROWS_PER_BATCH = 65_536
_DETAILED_OOMS = 8  # at each end of the history; each costs a pass over every live block
_CATEGORIES = {name: code for code, name in enumerate(schema.CATEGORIES)}
_FREED_IN_BACKWARD = schema.FREED_IN.index("backward")
_SEGMENT_KINDS = {Kind.SEGMENT_ALLOC, Kind.SEGMENT_FREE, Kind.SEGMENT_MAP, Kind.SEGMENT_UNMAP}

Row = tuple[int, ...]


def write_process(history: History, directory: Path) -> dict[str, Any]:
    """Write every table but `facts`, which are returned: the rank depends on the files beside this one."""
    categorise(history)
    rows = _EventRows(history, directory)
    started_ns = rows.ts_ns
    rows.write()
    calls = history.collectives
    tables = {
        "frames": history.sites.frame_rows(),
        "sites": history.sites.site_rows(),
        "ooms": rows.ooms,
        "windows": rows.windows.windows,
        "site_totals": rows.windows.site_totals,
        "groups": history.groups,
        "collectives": calls,
        "collective_ends": [{"call_id": c["call_id"], "ts_ns": c["end_ns"], "outcome": "enqueued"} for c in calls],
        "heartbeats": [{"ts_ns": rows.ts_ns, "seq": rows.seq, "step": rows.step, "dropped_events": 0}],
    }
    for table, table_rows in tables.items():
        if table_rows:
            write_table(directory, table, table_rows)
    if rows.step == UNKNOWN and history.events:
        history.missing["steps"] = "the file marks no optimizer steps, so leaks from step to step cannot be checked"
    facts = history.facts | {"launch": "imported", "mode": "imported", "missing": history.missing}
    facts["exit"] = {"state": "unknown"}
    return facts if started_ns == UNKNOWN else facts | {"started_ns": started_ns}


class _EventRows:
    def __init__(self, history: History, directory: Path) -> None:
        self._history, self._directory = history, directory
        self._has_clock = "times" not in history.missing
        self._live: defaultdict[int, dict[Block, Kind]] = defaultdict(dict)
        self._spaces: defaultdict[int, AddressSpace] = defaultdict(AddressSpace)
        devices = sorted({e.block.device for e in history.opening + history.events if e.kind != Mark.STEP_END})
        self._allocated = dict.fromkeys(devices, 0)
        self._reserved = dict.fromkeys(devices, UNKNOWN)
        self._failures = sum(event.kind == Mark.OOM for event in history.events)
        self._oom_files = 0
        self.seq = 0
        self.ts_ns = max(history.events[0].ts_ns - 1, 1) if self._has_clock else UNKNOWN
        self.step = 0 if any(event.kind == Mark.STEP_END for event in history.events) else UNKNOWN
        self.windows = Windows()
        self.ooms: list[dict[str, Any]] = []

    def write(self) -> None:
        self._open()
        events = self._history.events
        for number, start in enumerate(range(0, max(len(events), 1), EVENTS_PER_FILE)):
            checkpoint = [row for device in self._allocated for row in self._checkpoint(device)]
            rows = filter(None, map(self._apply, events[start : start + EVENTS_PER_FILE]))
            write_table(self._directory, "events", _batches(itertools.chain(checkpoint, rows)), number)

    def _open(self) -> None:
        for _, kind, block, *_ in self._history.opening:
            if kind in (Kind.LIVE_SEGMENT, Kind.LIVE_MAPPING):
                self._reserve(kind, block)
            elif kind != Kind.CHECKPOINT:
                self.seq += 1
                self._hold(block, Kind(kind), older=True)
        for event in self._history.opening:
            self._take_totals(event)
        for device, allocated in self._allocated.items():
            self.windows.observe(device, allocated)

    def _apply(self, event: Event) -> Row | None:
        kind, block = event.kind, event.block
        if self._has_clock:
            # Entries often share a microsecond. Moving them a nanosecond apart gives each a time of its own.
            self.ts_ns = max(event.ts_ns, self.ts_ns + 1)
        if kind == Mark.STEP_END:
            self.step += 1
            self.windows.end_step(self.ts_ns, self.seq, self.step, self._allocated, self._reserved)
            return None
        if kind == Mark.OOM:
            self._fail(event)
            return None
        self.seq += 1
        if kind == Kind.ALLOC:
            self._hold(block, Kind.LIVE_BLOCK)
        elif kind in _SEGMENT_KINDS:
            self._reserve(kind, block)
        else:
            self._release(kind, block)
        self._take_totals(event)
        if self.step != UNKNOWN:
            self.windows.observe(block.device, self._allocated[block.device])
        return self._row(kind, block)

    def _hold(self, block: Block, kind: Kind, *, older: bool = False) -> None:
        block.allocation_id, block.allocated_ns, block.allocated_step = self.seq, self.ts_ns, self.step
        self._live[block.device][block] = kind
        if kind == Kind.LIVE_BLOCK:
            self._allocated[block.device] += block.bytes
            self.windows.allocate(block, older=older)

    def _release(self, kind: int, block: Block) -> None:
        if self._live[block.device].pop(block, None) == Kind.LIVE_BLOCK:
            self._allocated[block.device] -= block.bytes
            self.windows.free(block)
        if kind == Kind.FREE_DEFERRED:
            self._live[block.device][block] = Kind.LIVE_DEFERRED

    def _reserve(self, kind: int, block: Block) -> None:
        block.allocated_ns, block.allocated_step = self.ts_ns, self.step
        self._spaces[block.device].apply(kind, block)
        self._reserved[block.device] = self._spaces[block.device].reserved_bytes

    def _take_totals(self, event: Event) -> None:
        if event.allocated is not None:
            self._allocated[event.block.device] = event.allocated
        if event.reserved is not None:
            self._reserved[event.block.device] = event.reserved

    def _fail(self, event: Event) -> None:
        request, device = event.block, event.block.device
        self._take_totals(event)
        largest_free = None
        if min(len(self.ooms), self._failures - 1 - len(self.ooms)) < _DETAILED_OOMS:
            write_table(self._directory, "oom", _batches(self._checkpoint(device)), self._oom_files)
            self._oom_files += 1
            largest_free = self._largest_free(device) if event.allocated is None else None
        reserved = self._reserved[device]
        self.ooms.append({
            "ts_ns": self.ts_ns, "seq": self.seq, "step": self.step, "device": device, "site_id": request.site_id,
            "stream": request.stream, "requested_bytes": request.requested_bytes,
            "allocated_bytes": self._allocated[device], "reserved_bytes": None if reserved == UNKNOWN else reserved,
            "largest_free_bytes": largest_free, "device_free_bytes": event.device_free,
        })  # fmt: skip

    def _largest_free(self, device: int) -> int:
        active = Ranges()
        for block in sorted(self._live[device], key=lambda block: block.address):
            active.add(block)
        return max((gap for segment in self._spaces[device] for gap in gaps(segment, active)), default=0)

    def _checkpoint(self, device: int) -> list[Row]:
        space = self._spaces[device]
        return [
            self._row(Kind.CHECKPOINT, Block(device, 0, 0, 0, allocated_ns=self.ts_ns, allocated_step=self.step)),
            *(self._row(kind, block) for block, kind in self._live[device].items()),
            *(self._row(Kind.LIVE_SEGMENT, segment) for segment in space.segments),
            *(self._row(Kind.LIVE_MAPPING, mapping) for mapping in space.mappings),
        ]

    def _row(self, kind: int, block: Block) -> Row:
        freed_in_backward = block.freed_phase == "backward" and kind not in (Kind.ALLOC, Kind.LIVE_BLOCK)
        return (
            self.seq, self.ts_ns, int(kind), block.device, self.step, self._allocated[block.device],
            self._reserved[block.device], block.allocation_id, block.allocated_ns, block.allocated_step,
            block.site_id, block.bytes, block.requested_bytes, block.address, block.stream, block.pool, block.thread,
            _CATEGORIES[block.category], 0, _FREED_IN_BACKWARD if freed_in_backward else 0,
        )  # fmt: skip


def _batches(rows: Iterable[Row]) -> Iterator[pa.RecordBatch]:
    remaining = iter(rows)
    while chunk := list(itertools.islice(remaining, _ROWS_PER_BATCH)):
        columns = zip(zip(*chunk, strict=True), schema.EVENTS.types, strict=True)
        yield pa.RecordBatch.from_arrays([pa.array(column, kind) for column, kind in columns], schema=schema.EVENTS)
