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

MOST_EVENTS = 500_000  # the viewer runs in a browser tab
_COLUMNS = ["seq", "ts_ns", "kind", "device", "allocation_id", "site_id", "bytes", "address", "stream", "pool"]
_GPU_PEAKS = """
    SELECT process_id, peak_seq FROM peaks
    WHERE gpu_id IS NOT NULL AND greatest(peak_allocated_bytes, peak_reserved_bytes) > 0
    ORDER BY peak_allocated_bytes DESC, process_id
"""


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
            notes = [_write(database, process, peaks[process], directory / name) for name, process in names.items()]
        return sorted({note for own in notes for note in own})
    process = next(iter(peaks)) if rank is None else ranks[rank]
    with new_file(path, database.run, force=force) as draft:
        chosen = f"This is {process.name}, whose peak is highest. --rank chooses another, and a directory takes all."
        return _write(database, process, peaks[process], draft) + ([chosen] if rank is None and len(peaks) > 1 else [])


def _write(database: Database, process: Process, peak_seqs: list[int], path: Path) -> list[str]:
    frames = _frames(database, process)
    ooms = deque(
        database.rows(
            "FROM _raw_ooms WHERE process_id = $id AND device >= 0 AND requester IS NULL ORDER BY seq",
            id=process.process_id,
        )
    )
    log, histories = EventLog(process), {}

    def history(device: int) -> DeviceHistory:
        if device not in histories:
            histories[device] = DeviceHistory(device, frames)
        return histories[device]

    stretches = [(0, log.last_seq)]
    if log.last_seq > MOST_EVENTS:
        moments = [*peak_seqs, *(oom["seq"] for oom in list(ooms)[-1:]), log.last_seq]
        reach = MOST_EVENTS // len(moments) // 4
        stretches = [(seq - 3 * reach, seq + reach) for seq in moments]
    reached = -1
    for rows, with_segments in _in_order(process, log.excerpts(stretches)):
        is_checkpoint = pc.greater_equal(rows["kind"], int(Kind.CHECKPOINT))
        if rows["seq"][0].as_py() < reached:
            continue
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
        "segments": [segment for device in sorted(histories) for segment in histories[device].segments()],
        "device_traces": [history(device).entries for device in range(max(histories, default=0) + 1)],
    }
    with path.open("wb") as sink:
        pickle.dump(snapshot, sink, protocol=4)
    return (
        []
        if len(stretches) == 1
        else ["The run is long, so the snapshot jumps between its peaks, its last failure and its end."]
    )


def _in_order(process: Process, excerpts: Iterator[pa.Table]) -> Iterator[tuple[pa.Table, bool]]:
    """The excerpts, and the checkpoints that outlast gaps, each with whether it lists segments."""
    kept = [
        (trace_files.read_table(file), table == "oom")
        for table in ("peak", "oom")
        for file in process.files.get(table, [])
    ]

    def start(part: tuple[pa.Table, bool]) -> int:
        return int(part[0]["seq"][0].as_py())

    return heapq.merge(
        ((rows, True) for rows in excerpts), sorted((p for p in kept if len(p[0])), key=start), key=start
    )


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
