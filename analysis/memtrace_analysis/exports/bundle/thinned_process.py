"""Write one process with its summaries, and only the events around its peaks, its OOMs and its end."""

from __future__ import annotations

import shutil
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from memtrace_analysis.exports.bundle.staging import with_notes, write_process_facts
from memtrace_analysis.exports.excerpts import EventLog
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.writing import write_table
from memtrace_analysis.result import Row
from torch_memtrace import schema
from torch_memtrace.schema import Kind

_FEWEST_EVENTS = 200  # before each peak, each OOM and the end
_BYTES_PER_EVENT = 32  # a first guess, for a few such points together
_MEMBER_BYTES = 250  # a file's two zip headers, and its entry in the manifest
_CALLS_OF = {"collective_ends": "collectives", "rpc_ends": "rpc_calls"}
_USAGE = ("block_usage", "block_keepers")  # a block keeps all its rows or none, so what is left stays true
_SAMPLED = ("host_samples", "host_limits", "rpc_state")


@dataclass(eq=False)
class ThinnedProcess:
    process: Process
    sample_times: list[int]  # these four are from the queries in exports/bundle
    points: list[Row] = field(default_factory=list)
    census_ids: list[int] = field(default_factory=list)
    block_ids: list[int] = field(default_factory=list)
    shortened_tables: set[str] = field(default_factory=set)  # by the latest write

    def write(self, directory: Path, target_bytes: int, most_bytes: int) -> int:
        """Keep the events that fit in `target_bytes`, or else the fewest if `most_bytes` allows. Returns the size."""
        log, events = EventLog(self.process), max(target_bytes // _BYTES_PER_EVENT, _FEWEST_EVENTS)
        while True:
            shutil.rmtree(directory, ignore_errors=True)
            self.shortened_tables = set()
            self._write_events(directory, log, events)
            self._write_other_tables(directory, most_rows=max(events, _FEWEST_EVENTS) // 4)
            self.write_facts(directory)
            size = sum(len(zlib.compress(file.read_bytes())) + _MEMBER_BYTES for file in directory.iterdir())
            if events == 0 or size <= (target_bytes if events > _FEWEST_EVENTS else most_bytes):
                return size
            events = max(events // 3, _FEWEST_EVENTS) if events > _FEWEST_EVENTS else 0

    def write_last_heartbeat(self, directory: Path) -> None:
        """In place of all its rows. It tells readers how many events are missing."""
        self.shortened_tables = set(self.process.files) - {"facts"}
        write_table(directory, "heartbeats", [self.process.heartbeat] if self.process.heartbeat else [])

    def write_facts(self, directory: Path, notes: list[str] | None = None, **stored: Any) -> None:
        """The rank and the attempt are stated, since the related processes that imply them may be left out."""
        process = self.process
        facts = process.facts | {"rank": process.rank, "attempt": process.attempt}
        if self.shortened_tables:
            facts["truncated"] = sorted({*process.truncated, *self.shortened_tables})
        write_process_facts(process, directory, with_notes(facts, notes, **stored) if notes else facts)

    def _write_events(self, directory: Path, log: EventLog, events: int) -> None:
        ranges = [(log.last_seq - events, log.last_seq)]
        recorded = map(trace_files.read_table, self.process.files.get("peak", []))
        peaks = {rows["device"][0].as_py(): rows for rows in recorded if len(rows)}
        for point in self.points:
            seq = point["seq"] if point["seq"] or point["ts_ns"] is None else log.seq_at(point["ts_ns"])
            if seq is None:
                continue
            ranges.append((seq - events if point["point"] in ("peak", "oom") else seq, seq + 1))
            # The recorder's own file can be older than the peak, so it is replaced by an exact one.
            if point["point"] == "peak" and point["seq"] is not None and (state := log.checkpoint(seq)):
                device = {"cpu": schema.CPU, "pinned": schema.PINNED}.get(point["device"]) or int(point["device"][5:])
                peaks[device] = _as_peak_file(state, device, point["peak_reserved_bytes"])
        ooms = map(trace_files.read_table, self.process.files.get("oom", []))
        for table, files in {
            "events": log.excerpts(ranges if events else []),
            "peak": peaks.values(),
            "oom": ooms,
        }.items():
            for number, rows in enumerate(files):
                write_table(directory, table, rows, number)
        if log.last_seq > events:
            self.shortened_tables.add("events")

    def _write_other_tables(self, directory: Path, most_rows: int) -> None:
        kept: dict[str, pa.Table] = {}
        for table in sorted(self.process.files, key=lambda table: table in _CALLS_OF):
            if table == "facts" or schema.TABLES[table] is schema.STORED_EVENTS:
                continue
            rows, total = schema.TABLES[table].empty_table(), 0
            # Tables that grow with every call are never held whole.
            for batch in (batch for file in self.process.files[table] for batch in trace_files.read_batches(file)):
                rows, total = pa.concat_tables([rows, pa.Table.from_batches([batch])]), total + len(batch)
                if table in _CALLS_OF:
                    first_call_ns = pc.min(kept.get(_CALLS_OF[table], rows[:0])["ts_ns"])
                    rows = rows.filter(pc.greater_equal(rows["ts_ns"], first_call_ns))
                elif table in ("censuses", "keepers", "other_keepers"):
                    rows = _where_in(rows, "census_id", self.census_ids)
                elif table in _USAGE:
                    rows = _where_in(rows, "allocation_id", self.block_ids)
                elif table in ("heartbeats", "slow_segments", "forked_workers", *_CALLS_OF.values()):
                    rows = rows[-most_rows:]
            if table == "ooms" and len(rows) > 2 * most_rows:
                rows = pa.concat_tables([rows[:most_rows], rows[-most_rows:]])
            elif table in (*_SAMPLED, "gpu_samples"):
                # A sample is several rows of one time. An NVML sample is only of use with the events around it.
                times = sorted(set(rows["ts_ns"].drop_null().to_pylist()))
                spread = times[:: max(len(times) // most_rows, 1)] if table in _SAMPLED else self.sample_times
                rows = _where_in(rows, "ts_ns", [*spread, *times[-most_rows // 2 :]])
            kept[table] = rows
            if len(rows):
                write_table(directory, table, rows)
            if len(rows) < total and table not in _USAGE:
                self.shortened_tables.add(table)


def _where_in(rows: pa.Table, column: str, values: list[int]) -> pa.Table:
    return rows.filter(pc.is_in(rows[column], pa.array(values, rows[column].type)))


def _as_peak_file(state: pa.Table, device: int, peak_reserved: int | None) -> pa.Table:
    rows = state.filter(pc.and_(pc.equal(state["device"], device), pc.less(state["kind"], int(Kind.LIVE_SEGMENT))))
    is_totals = pc.equal(rows["kind"], int(Kind.CHECKPOINT))
    column = pc.if_else(is_totals, schema.UNKNOWN if peak_reserved is None else peak_reserved, rows["requested_bytes"])
    return rows.set_column(rows.schema.get_field_index("requested_bytes"), "requested_bytes", column)
