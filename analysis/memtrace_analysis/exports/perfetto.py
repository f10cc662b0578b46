"""A trace for ui.perfetto.dev: a group of tracks for each process and each GPU."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.exports.output_files import new_file
from memtrace_analysis.exports.track_events import BEGIN, INSTANT, TrackEvents

_MAX_EXACT_EVENTS = 500_000  # in all; Perfetto holds a trace in a browser tab
_DETAILS = ("bytes", "file", "line", "group_name", "seq", "caller_rank", "callee_rank", "outcome")
_SAMPLED_GPUS = "FROM gpus SEMI JOIN gpu_samples USING (gpu_id) ORDER BY gpu_id"


def export(database: Database, path: Path, *, force: bool) -> list[str]:
    with new_file(path, database.run, force=force) as draft, draft.open("wb") as sink:
        writer = TrackEvents(sink)
        mark = " (simulated)" if database.run.simulated.get("dry_run") else ""
        processes = {
            row["process_id"]: writer.group(_process_name(row) + mark)
            for row in _rows(database, "FROM processes ORDER BY 1")
        }
        gpus = {row["gpu_id"]: writer.group(_gpu_name(row)) for row in _rows(database, _SAMPLED_GPUS)}
        health = database.rows("SELECT process_id, events, missing_events FROM trace_health")
        in_full = sum(row["events"] or 0 for row in health) <= _MAX_EXACT_EVENTS
        exact = [row["process_id"] for row in health if in_full and not row["missing_events"]]
        counters: dict[tuple[int, str], int] = {}
        for point in _rows(database, load("exports/counters"), exact=[-1, *exact]):
            group = gpus[point["gpu_id"]] if point["process_id"] is None else processes[point["process_id"]]
            key = (group, point["track"])
            if key not in counters:
                counters[key] = writer.track(*key, counts_bytes=True)
            writer.count(counters[key], point["ts_ns"], point["bytes"])
        tracks: defaultdict[tuple[int, str], dict[int, float]] = defaultdict(dict)
        for row in _rows(database, load("exports/slices")):
            group = processes[row["process_id"]]
            _write_slice(writer, group, tracks[group, row["track"]], row)
    return (
        [] if in_full else ["The run is long, so its counters show only the peak and the end of each short interval."]
    )


def _write_slice(writer: TrackEvents, group: int, busy_until_ns: dict[int, float], row: dict[str, Any]) -> None:
    """Slices on one track must nest, so calls that overlap take a track each. `busy_until_ns` is by track."""
    start_ns, end_ns = row["start_ns"], row["end_ns"]
    free = (track for track, until_ns in busy_until_ns.items() if until_ns <= start_ns)
    track = next(free, None) or writer.track(group, row["track"])
    details = {key: row[key] for key in _DETAILS if row[key] is not None}
    writer.start(INSTANT if row["instant"] else BEGIN, track, start_ns, row["name"], details, row["flow"])
    if row["instant"]:
        busy_until_ns[track] = start_ns
    elif end_ns is None:  # a call that never returned stays open, which is how Perfetto shows a hang
        busy_until_ns[track] = math.inf
    else:
        busy_until_ns[track] = max(end_ns, start_ns)
        writer.end(track, max(end_ns, start_ns))


def _rows(database: Database, sql: str, **parameters: Any) -> Iterator[dict[str, Any]]:
    for batch in database.batches(sql, **parameters):
        yield from batch.to_pylist()


def _process_name(process: dict[str, Any]) -> str:
    name = f"{process['role']} {process['pid']}" if process["rank"] is None else f"rank {process['rank']}"
    return f"{name} on {process['host']}" if process["host"] else name


def _gpu_name(gpu: dict[str, Any]) -> str:
    return f"GPU {gpu['gpu_uuid'] if gpu['gpu_index'] is None else gpu['gpu_index']} on {gpu['host']}"
