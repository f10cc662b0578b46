"""Number an imported history's events, and write it as the directory of an ordinary process."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from memtrace_analysis.importers.categories import categorise
from memtrace_analysis.importers.history import Event, History, Mark
from memtrace_analysis.readers.writing import write_table
from torch_memtrace import schema
from torch_memtrace.replay.live_blocks import LiveBlocks, Row
from torch_memtrace.schema import UNKNOWN, Kind

EVENTS_PER_FILE = 1_000_000
_ROWS_PER_BATCH = 65_536
_DETAILED_OOMS = 8  # at each end of the history; each costs a pass over every live block
_SEGMENT_KINDS = {Kind.SEGMENT_ALLOC, Kind.SEGMENT_FREE, Kind.SEGMENT_MAP, Kind.SEGMENT_UNMAP}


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


class _EventRows(LiveBlocks):
    def __init__(self, history: History, directory: Path) -> None:
        super().__init__()
        self._history, self._directory = history, directory
        self._has_clock = "times" not in history.missing
        self._devices = sorted({e.block.device for e in history.opening + history.events if e.kind != Mark.STEP_END})
        self._failures = sum(event.kind == Mark.OOM for event in history.events)
        self._oom_files = 0
        self.ts_ns = max(history.events[0].ts_ns - 1, 1) if self._has_clock else UNKNOWN
        self.step = 0 if any(event.kind == Mark.STEP_END for event in history.events) else UNKNOWN
        self.ooms: list[dict[str, Any]] = []

    def write(self) -> None:
        self._open()
        events = self._history.events
        for number, start in enumerate(range(0, max(len(events), 1), EVENTS_PER_FILE)):
            checkpoint = [row for device in self._devices for row in self.checkpoint(device)]
            rows = filter(None, map(self._apply, events[start : start + EVENTS_PER_FILE]))
            write_table(self._directory, "events", _batches(itertools.chain(checkpoint, rows)), number)

    def _open(self) -> None:
        for _, kind, block, *_ in self._history.opening:
            if kind in (Kind.LIVE_SEGMENT, Kind.LIVE_MAPPING):
                self.change_segment(block, kind)
            elif kind != Kind.CHECKPOINT:
                self.seq += 1
                self.add(block, Kind(kind), older=True)
        for event in self._history.opening:
            self._take_totals(event)
        for device in self._devices:
            self.windows.observe(device, self.allocated[device])

    def _apply(self, event: Event) -> Row | None:
        kind, block = event.kind, event.block
        if self._has_clock:
            # Entries often share a microsecond. Moving them a nanosecond apart gives each a time of its own.
            self.ts_ns = max(event.ts_ns, self.ts_ns + 1)
        if kind == Mark.STEP_END:
            self.end_step()
            return None
        if kind == Mark.OOM:
            self._fail(event)
            return None
        self.seq += 1
        if kind == Kind.ALLOC:
            self.add(block)
        elif kind in _SEGMENT_KINDS:
            self.change_segment(block, kind)
        else:
            self.free(block, kind)
        self._take_totals(event)
        return self.event(kind, block)

    def _take_totals(self, event: Event) -> None:
        if event.allocated is not None:
            self.allocated[event.block.device] = event.allocated
        if event.reserved is not None:
            self.reserved[event.block.device] = event.reserved

    def _fail(self, event: Event) -> None:
        request, device = event.block, event.block.device
        self._take_totals(event)
        largest_free = None
        if min(len(self.ooms), self._failures - 1 - len(self.ooms)) < _DETAILED_OOMS:
            write_table(self._directory, "oom", _batches(self.checkpoint(device)), self._oom_files)
            self._oom_files += 1
            largest_free = self.largest_free(device) if event.allocated is None else None
        reserved = self.reserved[device]
        self.ooms.append({
            "ts_ns": self.ts_ns, "seq": self.seq, "step": self.step, "device": device, "site_id": request.site_id,
            "stream": request.stream, "requested_bytes": request.requested_bytes,
            "allocated_bytes": self.allocated[device], "reserved_bytes": None if reserved == UNKNOWN else reserved,
            "largest_free_bytes": largest_free, "device_free_bytes": event.device_free,
        })  # fmt: skip


def _batches(rows: Iterable[Row]) -> Iterator[pa.RecordBatch]:
    remaining = iter(rows)
    while chunk := list(itertools.islice(remaining, _ROWS_PER_BATCH)):
        columns = zip(zip(*chunk, strict=True), schema.EVENTS.types, strict=True)
        yield pa.RecordBatch.from_arrays([pa.array(column, kind) for column, kind in columns], schema=schema.EVENTS)
