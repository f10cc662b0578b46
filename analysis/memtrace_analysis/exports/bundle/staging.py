"""Make a redacted copy of a whole run, with every attempt, that does not change while the job runs.

Everything in a bundle, its findings and its report included, is made from this copy alone.
"""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any

from memtrace_analysis.engine.relations.recorded import launcher_notes
from memtrace_analysis.engine.trace_notes import is_damage
from memtrace_analysis.exports.bundle.redaction import Redaction
from memtrace_analysis.readers import trace_files
from memtrace_analysis.readers.processes import LOST_ROWS, Process
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.readers.writing import write_stored, write_table
from torch_memtrace import schema

_COMPACT_ROWS = 1 << 17


def stage(run: Run, destination: Path, *, redact: bool, link_events: bool) -> None:
    """Event rows hold no text, so they can be linked if they are too many to be bundled whole."""
    processes = sorted(run.all_processes, key=lambda process: process.directory)
    redaction = Redaction(processes) if redact else None
    folders = {folder: destination / f"run-{number:04d}" for number, folder in enumerate(sorted(run.folders))}
    for number, process in enumerate(processes):
        directory = folders[process.directory.parent] / f"process-{number:05d}"
        directory.mkdir(parents=True)
        damage = _copy_tables(process, directory, redaction, link_events)
        # Elsewhere and later, a reader could not tell a running process from a killed one.
        facts = {key: value for key, value in process.facts.items() if key not in ("liveness", "writer")}
        facts["exit"] = process.mapping("exit") or {"state": process.exit_state}
        if damage:
            facts["missing"] = process.mapping("missing") | damage
        if redaction:
            facts = redaction.facts(facts)
        write_process_facts(process, directory, with_notes(facts, run.notes, redacted=redact))
    for folder, note in zip(folders.values(), launcher_notes(run).to_pylist(), strict=False):
        note |= redaction.facts({"host": note["host"]}) if redaction else {}
        (folder / schema.LAUNCHER_NOTE).write_text(json.dumps(note), encoding="utf-8")


def with_notes(facts: dict[str, Any], notes: list[str], **more: Any) -> dict[str, Any]:
    """Add notes that go with every answer. A bundle of a bundle keeps those that it had."""
    earlier = facts["bundle"] if isinstance(facts.get("bundle"), dict) else {}
    return facts | {"bundle": earlier | more | {"notes": [*earlier.get("notes", []), *notes]}}


def write_process_facts(process: Process, directory: Path, facts: dict[str, Any]) -> None:
    """The first and last times are kept, because they say when the process lived."""
    first, last = process.facts_ns or (schema.UNKNOWN, schema.UNKNOWN)
    rows = [{"ts_ns": first, "key": key, "value": json.dumps(value)} for key, value in facts.items()]
    write_table(directory, "facts", [*rows, rows[-1] | {"ts_ns": last}])


def _copy_tables(process: Process, directory: Path, redaction: Redaction | None, link_events: bool) -> dict[str, str]:
    """Only intact rows are copied, so the damage is returned, as entries for the fact `missing`."""
    problems = list(process.problems)

    def report(file: trace_files.TraceFile, problem: str) -> None:
        problems.append((file, problem))

    for table, files in process.files.items():
        if table == "facts" or (redaction and table == "data_names"):
            continue
        for file in files:
            if link_events and table == "events":
                _link(file, directory / file.path.name, may_change=process.exit_state == "running")
                continue
            if table == "events" and (compact := trace_files.read_compact(file, report)) is not None:
                write_stored(directory, table, compact.combine_chunks().to_batches(_COMPACT_ROWS), file.number)
                continue
            batches = trace_files.read_batches(file, report)
            if redaction:
                batches = (redaction.rows(table, batch) for batch in batches)
            write_table(directory, table, batches, file.number)
    return {
        LOST_ROWS + file.table: f"a file {problem} in the original trace"
        for file, problem in problems
        if is_damage(process, problem)
    }


def _link(file: trace_files.TraceFile, target: Path, *, may_change: bool) -> None:
    if not may_change:
        target.symlink_to(file.path)
        return
    with contextlib.suppress(FileNotFoundError), file.path.open("rb") as source:  # the size cap may have removed it
        target.write_bytes(source.read(file.size))
