"""Make a redacted copy of a whole run, with every attempt, that no longer changes.

Everything in a bundle, its findings and its report included, is made from this copy alone.
"""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from memtrace_analysis.engine.relations.recorded import launcher_notes
from memtrace_analysis.exports.bundle.redaction import Redaction
from memtrace_analysis.readers import runs, trace_files
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.writing import write_table
from torch_memtrace import schema

_BATCH_ROWS = 65_536
Damage = dict[Path, set[tuple[str, str]]]  # by staged process directory: a file's name and what is wrong with it


def stage(run: runs.Run, destination: Path, *, redact: bool) -> Damage:
    source = next(iter(run.folders)).parent if run.temporary else run.path
    attempts = [run, *(runs.find_run(source, attempt) for attempt in run.attempts if attempt != run.attempt)]
    by_directory = {p.directory: p for attempt in attempts if attempt for p in attempt.processes}
    processes = [by_directory[directory] for directory in sorted(by_directory)]
    redaction = Redaction(processes) if redact else None
    folders = {folder: destination / f"run-{number:04d}" for number, folder in enumerate(sorted(run.folders))}
    damage: Damage = {}
    for number, process in enumerate(processes):
        directory = folders[process.directory.parent] / f"process-{number:05d}"
        damage[directory] = _stage_process(process, directory, redaction)
    for folder, note in zip(filter(Path.exists, folders.values()), launcher_notes(run).to_pylist(), strict=False):
        note |= redaction.facts({"host": note["host"]}) if redaction else {}
        (folder / schema.LAUNCHER_NOTE).write_text(json.dumps(note), encoding="utf-8")
    return damage


def write_process_facts(process: Process, directory: Path, facts: dict[str, Any]) -> None:
    """The first and last times are kept, because they say when the process lived."""
    first, last = process.facts_ns or (schema.UNKNOWN, schema.UNKNOWN)
    rows = [{"ts_ns": first, "key": key, "value": json.dumps(value)} for key, value in facts.items()]
    write_table(directory, "facts", [*rows, rows[-1] | {"ts_ns": last}])


def rebatched(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The recorder writes four small batches a second, which compress badly."""
    pending: list[pa.RecordBatch] = []
    for batch in batches:
        pending.append(batch)
        if sum(map(len, pending)) >= _BATCH_ROWS:
            yield from pa.Table.from_batches(pending).combine_chunks().to_batches()
            pending = []
    if pending:
        yield from pa.Table.from_batches(pending).combine_chunks().to_batches()


def _stage_process(process: Process, directory: Path, redaction: Redaction | None) -> set[tuple[str, str]]:
    # Elsewhere and later, a reader could not tell a running process from a killed one.
    facts = {key: value for key, value in process.facts.items() if key not in ("liveness", "writer")}
    facts["exit"] = process.mapping("exit") or {"state": process.exit_state}
    write_process_facts(process, directory, redaction.facts(facts) if redaction else facts)
    problems = {(file.path.name, problem) for file, problem in process.problems}
    for table, files in process.files.items():
        if schema.TABLES[table] is schema.STORED_EVENTS:
            for file in files:
                _stage_events(file, directory, changing=process.exit_state == "running")
        elif table != "facts" and not (redaction and table == "data_names"):
            read = functools.partial(trace_files.read_batches, report=lambda f, why: problems.add((f.path.name, why)))
            batches = rebatched(itertools.chain.from_iterable(map(read, files)))
            write_table(directory, table, (redaction.rows(table, b) for b in batches) if redaction else batches)
    return problems


def _stage_events(file: trace_files.TraceFile, directory: Path, *, changing: bool) -> None:
    """Event rows hold no text, and can be far larger than any bundle, so they are only linked."""
    staged = directory / file.path.name
    if not changing:
        staged.symlink_to(file.path)
        return
    try:
        with file.path.open("rb") as source:
            staged.write_bytes(source.read(file.size))
    except FileNotFoundError:  # the size cap has just removed it
        return
