"""Relations that take a pass over the events."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from memtrace_analysis.engine import arrays
from memtrace_analysis.engine.cache import Tables
from memtrace_analysis.engine.caveats import name_processes
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import definitions, load
from memtrace_analysis.engine.relations import recorded
from memtrace_analysis.engine.session import Stream
from memtrace_analysis.engine.summaries.scan import EventFile, Scan
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.text import units

_SOURCES = ("events", "peak", "oom")
_TASK_BYTES = 2 << 20  # small files share a task, because each task costs a connection and its queries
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
    return _scan(database, {"result": query}, files, inputs)["result"]


def _scan(database: Database, queries: dict[str, str], files: Iterable[EventFile], inputs: Tables) -> Tables:
    slices = {name: _by_process(rows) for name, rows in inputs.items()}
    tasks = []
    for group in list(_pack(files)) or [()]:
        members = sorted({each.process_id for each in group})
        own = {
            name: pa.Table.from_batches(
                [part for p in members for part in slices[name][p]], rows.schema
            ).combine_chunks()
            for name, rows in inputs.items()
        }
        tasks.append(Scan(queries, group, own))
    results = database.workspace.workers.run(tasks, "Reading events")
    return {name: pa.concat_tables(tables[name] for tables in results) for name in results[0]}


def names() -> list[str]:
    """The tables of the one pass that every question needs."""
    return ["_summary_extents", "_summary_sampled_levels", *_per_file()]


def summary(name: str, database: Database) -> pa.Table:
    return database.workspace.once("summaries", lambda: _summaries(database))[name]


def _per_file() -> dict[str, str]:
    return {name: definition.select for name, definition in definitions().items() if definition.per_file}


def _summaries(database: Database) -> Tables:
    run, caveats = database.run, database.workspace.caveats
    times = {row["host"]: row["times"] for row in database.remembered(load("scans/inputs/sample_times")).to_pylist()}
    inputs = {"site_phases": database.remembered(load("scans/inputs/site_phases"))}
    tables = _scan(database, _per_file(), event_files(run, times).values(), inputs)
    for extent in tables["_summary_extents"].select(["process_id", "name", "problem"]).to_pylist():
        if extent["problem"]:
            caveats.add_damage(run.processes[extent["process_id"]], extent["name"], extent["problem"])
    return tables


def noted_gaps(database: Database) -> pa.Table:
    """The gaps. An answer that depends on them must say so."""
    gaps = database.table("SELECT * FROM _gaps")
    if len(gaps):
        missing = units.count(sum(gaps["missing_events"].to_pylist()), "event")
        database.workspace.caveats.add(
            f"The trace lacks {missing} of {name_processes(_with_gaps(database))} (see the `gaps` view). "
            "Figures for those stretches are lower bounds, and are marked as not exact."
        )
    return gaps


def gap_windows(database: Database) -> pa.Table | Stream:
    return recorded.table("windows", database, _with_gaps(database))


def moment_frees(database: Database) -> pa.Table:
    """The free rows of blocks that were live at those instants for which the summaries do not keep them."""
    instants = database.table(load("scans/inputs/unsummarised_instants"))
    if not len(instants):
        return database.table("SELECT * FROM _summary_frees LIMIT 0")
    files = event_files(database.run)
    wanted = [files[file_id] for file_id in sorted(set(instants["file_id"].to_pylist()))]
    return scan(database, load("scans/frees_at_instants"), wanted, instants=instants)


def shared_peaks(database: Database) -> pa.Table:
    """The instant at which each GPU with several processes is fullest."""
    if not database.rows("SELECT 1 FROM _peaks WHERE gpu_id IS NOT NULL GROUP BY gpu_id HAVING count(*) > 1"):
        return _PEAK.empty_table()
    peaks = database.rows("SELECT * FROM _joint_bounds")
    unsettled = [peak for peak in peaks if peak["search_start_ns"] is not None]
    if unsettled:
        from memtrace_analysis.engine.summaries.merge import Merge, Share  # pyarrow.compute is slow to import

        files, shares = event_files(database.run), defaultdict(list)
        for row in database.rows(load("scans/inputs/merged_files")):
            shares[row["gpu_id"]].append(Share(files[row["file_id"]], row["ordinal"], row["until_ns"]))
        tasks = [Merge(tuple(shares[peak["gpu_id"]]), peak["search_end_ns"]) for peak in unsettled]
        for peak, tables in zip(unsettled, database.workspace.workers.run(tasks, "Merging shared GPUs"), strict=True):
            (found,) = tables["peak"].to_pylist()
            if found["allocated_bytes"] >= peak["allocated_bytes"]:
                peak.update(found)
    return pa.Table.from_pylist(peaks, _PEAK)


def _with_gaps(database: Database) -> list[Process]:
    rows = database.rows("SELECT DISTINCT process_id FROM _gaps ORDER BY ALL")
    return [database.run.processes[row["process_id"]] for row in rows]


def _pack(files: Iterable[EventFile]) -> Iterator[tuple[EventFile, ...]]:
    small: list[EventFile] = []
    size = 0
    for each in files:
        if each.file.size >= _TASK_BYTES:
            yield (each,)
            continue
        if size + each.file.size > _TASK_BYTES:
            yield tuple(small)
            small, size = [], 0
        small.append(each)
        size += each.file.size
    if small:
        yield tuple(small)


def _by_process(rows: pa.Table) -> dict[int, list[pa.RecordBatch]]:
    """Split rows that are ordered by process_id."""
    parts: dict[int, list[pa.RecordBatch]] = defaultdict(list)
    for batch in rows.to_batches():
        start = 0
        for entry in arrays.call("value_counts", batch["process_id"]).to_pylist():
            parts[entry["values"]].append(batch.slice(start, entry["counts"]))
            start += entry["counts"]
    return parts
