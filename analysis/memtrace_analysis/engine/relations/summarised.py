"""The tables that need a pass over the events."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from memtrace_analysis.engine import arrays, packed
from memtrace_analysis.engine.cache import Tables
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import definitions, load
from memtrace_analysis.engine.relations import recorded
from memtrace_analysis.engine.summaries.first_pass import FirstPass
from memtrace_analysis.engine.summaries.scan import EventFile, Scan
from memtrace_analysis.engine.trace_notes import name_processes
from memtrace_analysis.engine.workspace import Computed
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.text import units

# The queries under scans/summaries/, in the order in which they run. The scan itself makes the other two summaries.
_SUMMARY_QUERIES = (
    "_summary_intervals", "_summary_phases", "_summary_open_blocks", "_summary_frees", "_summary_site_frees",
    "_summary_segment_events",
)  # fmt: skip
SUMMARIES = ["_summary_extents", "_summary_sampled_totals", *_SUMMARY_QUERIES]
_SOURCES = ("events", "peak", "oom")
_TASK_ROWS = 400_000  # small files share a task, because each task costs a connection and its queries
_PEAK = pa.schema(
    {"gpu_id": pa.int32(), "process_id": pa.int32()} | dict.fromkeys(("ts_ns", "seq", "allocated_bytes"), pa.int64())
)


def event_files(run: Run, sample_times: Mapping[str | None, Sequence[int]] | None = None) -> dict[int, EventFile]:
    """By file_id, which orders each process's files and stays the same as more appear."""
    files = {}
    for process in run.processes:
        for index, source in enumerate(_SOURCES):
            times = (sample_times or {}).get(process.host, ()) if source == "events" else ()
            for file in process.files.get(source, []):
                file_id = process.process_id << 40 | index << 36 | file.number % 2**36
                files[file_id] = EventFile(file_id, process.process_id, file, times)
    return files


def scan(database: Database, query: str, files: Iterable[EventFile], **inputs: pa.Table) -> pa.Table:
    """Run `query` over `files`. Each task gets the rows of `inputs` that are about its processes."""
    return packed.unpack_all(_scan(database, Scan, {"result": query}, files, inputs)["result"])


def _scan(
    database: Database, kind: type[Scan], queries: dict[str, str], files: Iterable[EventFile], inputs: Tables
) -> dict[str, list[packed.Packed]]:
    tasks = []
    for group in _pack(database.run, files):
        process_ids = [each.process_id for each in group]
        own = {name: arrays.rows_of_processes(rows, process_ids) for name, rows in inputs.items()}
        tasks.append(kind(queries, group, own, intermediate=("cells",)))
    results = database.workspace.run_tasks(tasks, "Reading events")
    return {name: [entry[name] for entry in results] for name in results[0]}


def _pack(run: Run, files: Iterable[EventFile]) -> list[tuple[EventFile, ...]]:
    """The files of each task. With no files there is one empty task, so that the result still has its columns."""
    large, small, total = [], defaultdict(list), 0
    for each in files:
        if (rows := run.processes[each.process_id].estimated_rows(each.file)) >= _TASK_ROWS:
            large.append((each,))
        else:
            total += rows
            small[total // _TASK_ROWS].append(each)
    return [*large, *map(tuple, small.values())] or [()]


def summary(name: str, database: Database) -> list[packed.Packed]:
    return database.workspace.once("summaries", lambda: _summaries(database))[name]


def _summaries(database: Database) -> dict[str, list[packed.Packed]]:
    times = {row["host"]: row["times"] for row in database.cached_table(load("scans/inputs/sample_times")).to_pylist()}
    inputs = {"site_phases": database.cached_table(load("scans/inputs/site_phases"))}
    queries = {name: load(f"scans/summaries/{name}") for name in ("cells", *_SUMMARY_QUERIES)}
    tables = _scan(database, FirstPass, queries, event_files(database.run, times).values(), inputs)
    for extent in packed.unpack_all(tables["_summary_extents"]).select(["process_id", "name", "problem"]).to_pylist():
        if extent["problem"]:
            process = database.run.processes[extent["process_id"]]
            database.workspace.notes.add_damage(process, extent["name"], extent["problem"])
    return tables


def gaps(database: Database) -> pa.Table:
    """The table that _gaps.sql defines. Every answer that depends on it gets a note about the missing events."""
    rows = database.table(definitions()["_gaps"].select)
    if len(rows):
        missing = units.count(sum(rows["missing_events"].to_pylist()), "event")
        database.workspace.notes.add(
            f"The trace lacks {missing} of {name_processes(_processes_in(rows, database.run))} (see the `gaps` view). "
            "Figures for those time ranges are lower bounds, and are marked as not exact."
        )
    return rows


def gap_windows(database: Database) -> Computed:
    """The recorded windows, but only of the processes that have gaps."""
    return recorded.table("windows", database, _processes_in(database.table("FROM _gaps"), database.run))


def _processes_in(rows: pa.Table, run: Run) -> list[Process]:
    return [run.processes[process_id] for process_id in sorted(set(rows["process_id"].to_pylist()))]


def blocks_in_gaps(database: Database) -> pa.Table:
    """The blocks of those `peak` and `oom` files that add something to the events."""
    wanted = database.table("SELECT file_id FROM _event_files WHERE source <> 'events' ORDER BY ALL")["file_id"]
    if not len(wanted):
        return summary("_summary_open_blocks", database)[0].read().schema.empty_table()
    return scan(database, load("scans/listed_blocks"), map(event_files(database.run).__getitem__, wanted.to_pylist()))


def moment_frees(database: Database) -> pa.Table:
    """The free events of the blocks that were live at those moments that the summaries do not cover."""
    instants = database.table(load("scans/inputs/unsummarised_instants"))
    if not len(instants):
        return summary("_summary_frees", database)[0].read().schema.empty_table()
    files = event_files(database.run)
    wanted = [files[file_id] for file_id in sorted(set(instants["file_id"].to_pylist()))]
    found = scan(database, load("scans/frees_at_instants"), wanted, instants=instants)
    return database.table(load("scans/inputs/unsummarised_frees"), found=found)


def shared_peaks(database: Database) -> pa.Table:
    """For each GPU on which several processes allocate, when the sum of their allocations is highest."""
    if not database.rows("FROM _peaks WHERE shares_gpu LIMIT 1"):
        return _PEAK.empty_table()
    peaks = database.rows("FROM _shared_peak_bounds")
    uncertain = [peak for peak in peaks if peak["search_start_ns"] is not None]
    if uncertain:
        from memtrace_analysis.engine.summaries.merge import GpuFile, Merge  # pyarrow.compute is slow to import

        files, of_gpu = event_files(database.run), defaultdict(list)
        for row in database.rows(load("scans/inputs/merged_files")):
            of_gpu[row["gpu_id"]].append(GpuFile(files[row["file_id"]], row["ordinal"], row["until_ns"]))
        tasks = [Merge(tuple(of_gpu[peak["gpu_id"]]), peak["search_end_ns"]) for peak in uncertain]
        results = database.workspace.run_tasks(tasks, "Finding the peaks of shared GPUs")
        for peak, tables in zip(uncertain, results, strict=True):
            (found,) = tables["peak"].unpack().to_pylist()
            if found["allocated_bytes"] >= peak["allocated_bytes"]:
                peak.update(found)
    return pa.Table.from_pylist(peaks, _PEAK)
