"""A pickle that PyTorch's own viewer, pytorch.org/memory_viz, reads. It holds the GPUs of one process."""

from __future__ import annotations

import functools
import heapq
import pickle
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from memtrace_analysis.engine.database import Database
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.exports.excerpts import EventLog
from memtrace_analysis.exports.output_files import new_directory, new_file
from memtrace_analysis.exports.snapshot_history import DeviceHistory, Frames
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.text import units
from torch_memtrace.schema import Kind

MAX_EVENTS = 500_000  # the viewer runs in a browser tab
_COLUMNS = ["seq", "ts_ns", "kind", "device", "allocation_id", "site_id", "bytes", "address", "stream", "pool"]
_GPU_PEAKS = """
    SELECT process_id, peak_seq FROM peaks
    WHERE gpu_id IS NOT NULL AND greatest(peak_allocated_bytes, peak_reserved_bytes) > 0
    ORDER BY peak_allocated_bytes DESC, process_id
"""
_ALLOCATOR_OOMS = "FROM _raw_ooms WHERE process_id = $id AND device >= 0 AND requester IS NULL ORDER BY seq"


def export(database: Database, path: Path, *, force: bool, rank: int | None = None) -> list[str]:
    """A path with no suffix takes a file for each rank, if there are several."""
    peaks: dict[Process, list[int]] = defaultdict(list)
    for row in database.rows(_GPU_PEAKS):
        peaks[database.run.processes[row["process_id"]]].append(row["peak_seq"] or 0)
    ranks = {process.rank: process for process in peaks if process.rank is not None}
    if not peaks:
        raise MemtraceError("A snapshot holds only GPU memory, and this trace has none. Try --to perfetto.")
    if rank is not None and rank not in ranks:
        raise MemtraceError(
            f"Rank {rank} has no GPU memory in this trace. Give --rank one of: {units.format_ranks(ranks)}."
        )
    if rank is None and ranks and (path.is_dir() or (len(ranks) > 1 and not path.suffix)):
        names = {f"rank{number}.pickle": process for number, process in ranks.items()}
        with new_directory(path, database.run, force=force, names=list(names)) as directory:
            of_ranks = [_write(database, process, peaks[process], directory / name) for name, process in names.items()]
        return sorted(set().union(*of_ranks))
    process = next(iter(peaks)) if rank is None else ranks[rank]
    with new_file(path, database.run, force=force) as draft:
        notes = _write(database, process, peaks[process], draft)
    if rank is None and len(peaks) > 1:
        notes.append(f"This is {process.name}, whose peak is highest. Use --rank for another, or -o DIRECTORY for all.")
    return notes


def _write(database: Database, process: Process, peak_seqs: list[int], path: Path) -> list[str]:
    frames = _frames(database, process)
    ooms = deque(database.rows(_ALLOCATOR_OOMS, id=process.process_id))
    log, histories = EventLog(process), list[DeviceHistory]()

    def history(device: int) -> DeviceHistory:
        histories.extend(DeviceHistory(number, frames) for number in range(len(histories), device + 1))
        return histories[device]

    ranges, notes = [(0, log.last_seq)], []
    if log.last_seq > MAX_EVENTS:
        points = [*peak_seqs, *(oom["seq"] for oom in list(ooms)[-1:]), log.last_seq]
        reach = MAX_EVENTS // len(points) // 4
        ranges = [(seq - 3 * reach, seq + reach) for seq in points]
        notes.append("The run is long, so the snapshot has only the events around its peaks, its last OOM and its end.")
    # The files of peaks and OOMs give the state there even if the events are missing. A peak's has no segments.
    files = [*process.files.get("peak", []), *process.files.get("oom", [])]
    states = [(rows, file.table == "oom") for file in files if len(rows := trace_files.read_table(file))]
    excerpts = ((rows, True) for rows in log.excerpts(ranges))
    reached = -1
    for rows, with_segments in heapq.merge(excerpts, sorted(states, key=_first_seq), key=_first_seq):
        if rows["seq"][0].as_py() < reached:
            continue
        is_checkpoint = pc.greater_equal(rows["kind"], int(Kind.CHECKPOINT))
        checkpoints = defaultdict(list)
        for row in _gpu_rows(rows.filter(is_checkpoint)):
            checkpoints[row["device"]].append(row)
        for device, checkpoint in checkpoints.items():
            history(device).jump_to(checkpoint, with_segments=with_segments)
        for row in _gpu_rows(rows.filter(pc.invert(is_checkpoint))):
            while ooms and ooms[0]["seq"] < row["seq"]:
                history(ooms[0]["device"]).fail(ooms.popleft())
            history(row["device"]).apply(row)
        reached = rows["seq"][-1].as_py()
    for oom in ooms:
        history(oom["device"]).fail(oom)
    snapshot = {
        "segments": [segment for each in histories for segment in each.segments()],
        "device_traces": [each.entries for each in histories] or [[]],
        **({"simulated": database.run.simulated} if database.run.simulated else {}),
    }
    with path.open("wb") as sink:
        pickle.dump(snapshot, sink, protocol=4)
    return notes


def _first_seq(part: tuple[pa.Table, bool]) -> int:
    return int(part[0]["seq"][0].as_py())


def _gpu_rows(rows: pa.Table) -> Iterator[dict[str, int]]:
    for batch in rows.filter(pc.greater_equal(rows["device"], 0)).select(_COLUMNS).to_batches(65_536):
        yield from batch.to_pylist()


def _frames(database: Database, process: Process) -> Frames:
    """Equal frames and stacks are one object each, which the pickle then stores once."""
    rows = database.rows("SELECT site_id, op, stack FROM sites WHERE process_id = $id", id=process.process_id)
    sites = {row["site_id"]: row for row in rows}

    @functools.cache
    def frame(file: str | None, line: int | None, function: str | None) -> dict[str, Any]:
        return {"filename": file or "??", "line": line or 0, "name": function or "??"}

    @functools.cache
    def frames(site_id: int) -> list[dict[str, Any]]:
        site = sites.get(site_id, {})
        stack = [frame(each["file"], each["line"], each["function"]) for each in site.get("stack") or []]
        return [frame(None, 0, site["op"]), *stack] if site.get("op") else stack

    return frames
