"""Write one staged process whole, or with only what matters most."""

from __future__ import annotations

import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from memtrace_analysis.exports.bundle.staging import rebatched
from memtrace_analysis.exports.excerpts import EventLog, query_events
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.writing import write_table
from torch_memtrace import schema
from torch_memtrace.schema import Kind

# How much of a process to keep. A larger number is that many of its last events.
FACTS_ONLY, MERGED_BLOCKS, NO_EVENTS, FEWEST_EVENTS = -2, -1, 0, 256

_WHOLE_BLOCKS = 200
_FEWEST_ROWS = 32
_STARTS_OF = {"collective_ends": "collectives", "rpc_ends": "rpc_calls"}
_DETAILS = ("site_totals", "forms")
_SAMPLED = ("host_samples", "host_limits", "rpc_state")


@dataclass
class Subject:
    """A staged process, and what of it must outlast thinning."""

    process: Process
    attempt: int
    landmarks: list[dict[str, Any]] = field(default_factory=list)  # rows of exports/bundle/landmarks.sql
    sample_times: Collection[int] = ()
    census_ids: Collection[int] = ()


def write_whole(process: Process, directory: Path, report: trace_files.Report) -> None:
    directory.mkdir(parents=True)
    for table, files in process.files.items():
        for file in files:
            if schema.TABLES[table] is schema.STORED_EVENTS:
                write_table(directory, table, rebatched(trace_files.read_batches(file, report)), file.number)
            else:
                shutil.copyfile(file.path, directory / file.path.name)


def write_thinned(subject: Subject, directory: Path, events: int) -> set[str]:
    """Write every table but `facts`. Returns the tables that lost rows."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    process, thinned = subject.process, set()
    kept: dict[str, pa.Table] = {}
    for table in sorted(process.files, key=lambda table: table in _STARTS_OF):
        if table == "facts" or schema.TABLES[table] is schema.STORED_EVENTS:
            continue
        kept[table], lost_rows = _thin_table(table, subject, events, kept)
        if lost_rows:
            thinned.add(table)
        if len(kept[table]):
            write_table(directory, table, kept[table])
    log = EventLog(process)
    if events > FACTS_ONLY:
        _write_checkpoints(subject, log, directory, merge=events == MERGED_BLOCKS)
    if events > NO_EVENTS:
        for number, excerpt in enumerate(log.excerpts(_stretches(subject, log, events))):
            write_table(directory, "events", excerpt, number)
    return thinned | ({"events"} if log.last_seq > max(events, 0) else set())


def _stretches(subject: Subject, log: EventLog, events: int) -> list[tuple[int, int]]:
    """The end, the approach to each peak and failure, and the state at each NVML sample that is kept."""
    stretches = [(log.last_seq - events, log.last_seq)]
    for landmark in subject.landmarks:
        seq = landmark["seq"] if landmark["ts_ns"] is None or landmark["seq"] else log.seq_at(landmark["ts_ns"])
        approach = {"oom": events // 2, "peak": events // 8}.get(landmark["landmark"], 0)
        if seq is not None:
            stretches.append((seq - approach, seq + 1))
    return stretches


def _write_checkpoints(subject: Subject, log: EventLog, directory: Path, *, merge: bool) -> None:
    """The recorder's own peak files can be older than a peak, so they give way to exact ones."""
    files = subject.process.files
    peaks = {
        rows["device"][0].as_py(): rows for rows in map(trace_files.read_table, files.get("peak", [])) if len(rows)
    }
    for peak in subject.landmarks:
        state = log.checkpoint(peak["seq"]) if peak["landmark"] == "peak" and peak["seq"] is not None else None
        if state is not None:
            device = {"cpu": schema.CPU, "pinned": schema.PINNED}.get(peak["device"]) or int(peak["device"][5:])
            peaks[device] = _as_peak_file(state, device, peak["peak_reserved_bytes"])
    failures = list(map(trace_files.read_table, files.get("oom", [])))
    for table, states in (
        ("peak", list(peaks.values())),
        ("oom", failures[:1] + failures[1:][-1:] if merge else failures),
    ):
        for number, state in enumerate(filter(len, states)):
            rows = query_events("bundle/merged_blocks", events=state, kept=_WHOLE_BLOCKS) if merge else state
            write_table(directory, table, rows, number)


def _as_peak_file(state: pa.Table, device: int, peak_reserved: int | None) -> pa.Table:
    rows = state.filter(pc.and_(pc.equal(state["device"], device), pc.less(state["kind"], int(Kind.LIVE_SEGMENT))))
    is_totals = pc.equal(rows["kind"], int(Kind.CHECKPOINT))
    column = pc.if_else(is_totals, schema.UNKNOWN if peak_reserved is None else peak_reserved, rows["requested_bytes"])
    return rows.set_column(rows.schema.get_field_index("requested_bytes"), "requested_bytes", column)


def _thin_table(table: str, subject: Subject, events: int, kept: dict[str, pa.Table]) -> tuple[pa.Table, bool]:
    """The rows to keep, and whether any went. Tables that grow with every call are never held whole."""
    most = max(events // 8, _FEWEST_ROWS)
    rows, total = trace_files.layout_of(table).empty_table(), 0
    for batch in (batch for file in subject.process.files[table] for batch in trace_files.read_batches(file)):
        rows, total = pa.concat_tables([rows, pa.Table.from_batches([batch])]), total + len(batch)
        if table in _STARTS_OF:
            first_start = pc.min(kept.get(_STARTS_OF[table], rows[:0])["ts_ns"])
            rows = rows.filter(pc.greater_equal(rows["ts_ns"], first_start))
        elif table in ("censuses", "keepers"):
            rows = rows.filter(pc.is_in(rows["census_id"], pa.array(subject.census_ids, rows["census_id"].type)))
        elif table in ("heartbeats", *_STARTS_OF.values()):
            rows = rows[-most:]
    if (events == FACTS_ONLY and table != "heartbeats") or (events == MERGED_BLOCKS and table in _DETAILS):
        rows = rows[:0]
    elif table == "ooms" and len(rows) > 2 * most:
        rows = pa.concat_tables([rows[:most], rows[-most:]])
    elif table in (*_SAMPLED, "gpu_samples"):
        # A sample is several rows of one time. The ledger of an NVML sample needs the events around it.
        times = sorted(set(rows["ts_ns"].drop_null().to_pylist()))
        spread = times[:: max(len(times) // most, 1)] if table in _SAMPLED else subject.sample_times
        rows = rows.filter(pc.is_in(rows["ts_ns"], pa.array([*spread, *times[-most // 2 :]], pa.int64())))
    return rows, len(rows) < total
