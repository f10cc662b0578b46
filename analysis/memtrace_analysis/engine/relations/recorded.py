"""What the processes recorded, as tables."""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine import packed
from memtrace_analysis.engine.arrays import with_constants
from memtrace_analysis.engine.database import Database, Source
from memtrace_analysis.engine.definitions import Definition
from memtrace_analysis.engine.session import Stream
from memtrace_analysis.engine.syntax import literal
from memtrace_analysis.engine.trace_notes import is_damage
from memtrace_analysis.engine.workspace import Computed
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.runs import Run
from torch_memtrace import schema

_INT, _BIG, _TEXT, _FLAG = pa.int32(), pa.int64(), pa.string(), pa.bool_()
_PROCESSES = pa.schema(
    dict.fromkeys(("process_id", "parent_process_id", "pid", "rank", "local_rank", "node_rank"), _INT)
    | dict.fromkeys(("world_size", "attempt", "exit_line", "exit_status", "damaged_files"), _INT)
    | dict.fromkeys(("host", "role", "rpc_name", "exit_state", "script", "mode"), _TEXT)
    | dict.fromkeys(("exit_type", "exit_message", "exit_file"), _TEXT)
    | dict.fromkeys(("started_ns", "last_seen_ns", "last_seq", "dropped_events"), _BIG)
    | {"truncated": _FLAG, "late_start": _FLAG, "does_work": _FLAG, "missing": pa.list_(_TEXT)}
)
_MAX_PLAIN_BYTES = 1 << 20  # on disk; a larger table is never whole in memory, unless compressed
_MAX_HELD_BYTES = 32 << 20  # on disk; a larger table is read again by each query
_EVENT_STREAMS = 64


def processes(database: Database) -> pa.Table:
    run = database.run
    return pa.Table.from_pylist([_describe(process, run) for process in run.processes], _PROCESSES)


def _describe(process: Process, run: Run) -> dict[str, Any]:
    ending = process.mapping("exit")
    line = ending.get("line")
    damaged = {file for file, problem in process.problems if is_damage(process, problem)}
    in_this_attempt = process.parent is not None and process.parent.attempt in (None, run.attempt)
    return {
        **{key: process.number(key) for key in ("pid", "local_rank", "node_rank", "world_size")},
        **{key: process.text(key) for key in ("host", "rpc_name", "script", "mode")},
        **{f"exit_{key}": str(ending[key]) for key in ("type", "message", "file") if ending.get(key) is not None},
        **{
            key: getattr(process, key)
            for key in ("process_id", "rank", "role", "exit_state", "exit_status", "does_work")
        },
        "exit_line": line if type(line) is int and 0 <= line < 2**31 else None,
        "parent_process_id": process.parent.process_id if process.parent and in_this_attempt else None,
        "attempt": run.attempt,
        "started_ns": process.started_ns if process.facts and process.started_ns > 0 else None,
        "last_seen_ns": process.last_seen_ns if process.last_seen_ns > 0 else None,
        "last_seq": process.heartbeat.get("seq"),
        "dropped_events": process.heartbeat.get("dropped_events"),
        "damaged_files": len(damaged) + len(process.damaged_originals),
        "truncated": bool(process.truncated),
        "late_start": bool(process.facts.get("late_start")),
        "missing": [f"{what}: {why}" for what, why in process.mapping("missing").items()],
    }


def facts(database: Database) -> pa.Table:
    rows = [
        {"process_id": process.process_id, "key": key, "value": json.dumps(value, ensure_ascii=False)}
        for process in database.run.processes
        for key, value in process.facts.items()
    ]
    return pa.Table.from_pylist(rows, pa.schema({"process_id": _INT, "key": _TEXT, "value": _TEXT}))


def launcher_notes(run: Run) -> pa.Table:
    layout = pa.schema({"host": _TEXT, "ts_ns": _BIG, "oom_kills": _BIG, "failed_rank": _INT, "exit_code": _INT})
    # The failure that a launcher names is that of its last attempt.
    stale = {} if run.attempt == max(run.attempts, default=run.attempt) else {"failed_rank": None, "exit_code": None}
    found = [layout.empty_table()]
    for path in sorted(folder / schema.LAUNCHER_NOTE for folder in run.folders):
        try:
            if path.is_file():
                found.append(pa.Table.from_pylist([json.loads(path.read_bytes()) | stale], layout))
        except (OSError, ValueError, TypeError, AttributeError, OverflowError):
            continue
    return pa.concat_tables(found)


def table(name: str, database: Database, members: Sequence[Process] | None = None) -> Computed:
    """The rows of one of the trace's tables, with their process_id. By default, those of every process."""
    chosen = database.run.processes if members is None else members
    owners = {file: process for process in chosen for file in process.files.get(name, [])}

    def report(file: trace_files.TraceFile, problem: str) -> None:
        database.workspace.notes.add_damage(owners[file], file.path.name, problem)

    def batches() -> Iterator[pa.RecordBatch]:
        for file, batch in trace_files.read_many(list(owners), report):
            yield with_constants(batch, process_id=pa.scalar(owners[file].process_id, _INT))

    layout = pa.schema([("process_id", _INT), *trace_files.layout_of(name)])
    size = sum(file.size for file in owners)
    if name == "events" or size > _MAX_HELD_BYTES:
        return Stream(layout, lambda: pa.RecordBatchReader.from_batches(layout, batches()))
    if size > _MAX_PLAIN_BYTES:
        return packed.pack_batches(itertools.chain([pa.RecordBatch.from_pylist([], layout)], batches()))
    return pa.Table.from_batches(batches(), layout).combine_chunks()


def events(run: Run) -> dict[str, Definition | Source]:
    """`_events`. Each process is a separate stream with constant columns, so that a filter on them skips files."""
    parts = {f"_events_{process.process_id}": [process] for process in run.processes[:_EVENT_STREAMS]}
    selects = [
        f"SELECT {p.process_id} AS process_id, {literal(p.host)}::VARCHAR AS host, {literal(p.rank)}::INTEGER AS rank,"
        f" * EXCLUDE (process_id) FROM {name}"
        for name, (p,) in parts.items()
    ]
    if (others := run.processes[_EVENT_STREAMS:]) or not selects:
        parts["_events_rest"] = others
        selects.append(
            "SELECT process_id, host, rank, e.* EXCLUDE (process_id)"
            " FROM _events_rest e LEFT JOIN _processes USING (process_id)"
        )
    union = " UNION ALL ".join(selects)
    sources = {name: Source(functools.partial(table, "events", members=members)) for name, members in parts.items()}
    return {**sources, "_events": Definition("VIEW", f"CREATE VIEW _events AS {union}", union)}
