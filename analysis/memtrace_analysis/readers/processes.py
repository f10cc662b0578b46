"""One process's directory: its files, its facts and whether it still runs."""

from __future__ import annotations

import contextlib
import functools
import json
import time
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from memtrace_analysis.readers import liveness, trace_files
from memtrace_analysis.readers.trace_files import TraceFile
from torch_memtrace.schema import EXIT_STATUS_FILE

LOST_ROWS = "some rows of "  # with a table's name, a key of the fact `missing`
_EXIT_STATES = ("clean", "exception", "stopped", "running", "killed", "unknown")
_USUAL_ROW_BYTES = 8
HEARTBEAT_TIMEOUT_NS = 30 * 10**9  # heartbeats come every second, but clocks differ and shared file systems lag


@dataclass(eq=False)
class Process:
    directory: Path
    files: dict[str, list[TraceFile]]
    facts: dict[str, Any] = field(default_factory=dict)
    facts_ns: tuple[int, int] | None = None  # when the first and the last were written
    problems: list[tuple[TraceFile, str]] = field(default_factory=list)
    alive: bool | None = None  # None where this system cannot tell
    # The rest depend on the other processes of the run.
    process_id: int = 0
    parent: Process | None = None
    rank: int | None = None
    role: str = "helper"
    attempt: int | None = None  # None for a process that belongs to every attempt
    does_work: bool = True  # false for a small helper, whose exit says nothing about the job

    def text(self, key: str) -> str | None:
        value = self.facts.get(key)
        return value if isinstance(value, str) else None

    def number(self, key: str, limit: int = 2**31) -> int | None:
        value = self.facts.get(key)
        return value if type(value) is int and 0 <= value < limit else None

    def mapping(self, key: str) -> dict[str, Any]:
        value = self.facts.get(key)
        return value if isinstance(value, dict) else {}

    def gpu(self, device: int) -> tuple[str | None, int | None]:
        """The UUID and the capacity of one of its CUDA devices."""
        gpus = self.facts.get("gpus")
        for gpu in gpus if isinstance(gpus, list) else ():
            if isinstance(gpu, dict) and gpu.get("device") == device:
                uuid, size = gpu.get("uuid"), gpu.get("total_bytes")
                return uuid if isinstance(uuid, str) else None, size if type(size) is int and 0 < size < 2**63 else None
        return None, None

    @property
    def host(self) -> str | None:
        return self.text("host")

    @property
    def pid(self) -> int | None:
        return self.number("pid")

    @property
    def identity(self) -> object:
        """The same for every copy of its directory."""
        return (self.host, self.pid, self.started_ns) if self.pid else self.directory

    @property
    def name(self) -> str:
        if self.rank is not None:
            return f"rank {self.rank}"
        script = PurePosixPath(self.text("script") or "").name
        return f"process {self.pid or self.directory.name}" + (f" ({script})" if script else "")

    @property
    def started_ns(self) -> int:
        if self.facts_ns is None:
            return min((file.modified_ns for files in self.files.values() for file in files), default=0)
        return self.number("started_ns", 2**63) or self.facts_ns[0]

    @functools.cached_property
    def heartbeat(self) -> dict[str, Any]:
        """The last heartbeat, or an empty dict."""
        rows = map(trace_files.read_last_row, reversed(self.files.get("heartbeats", [])))
        return next(filter(None, rows), {})

    def estimated_rows(self, file: TraceFile) -> int:
        """Of a file of events, without reading it. Its size is not enough, since repeats take almost no space."""
        share = file.size / max(sum(each.size for each in self.files["events"]), 1) if file.table == "events" else 0
        return max(file.size // _USUAL_ROW_BYTES, int(share * (self.heartbeat.get("seq") or 0)))

    @property
    def estimated_events(self) -> int:
        return sum(map(self.estimated_rows, self.files.get("events", [])))

    @property
    def last_seen_ns(self) -> int:
        return max(self.started_ns, self.facts_ns[1] if self.facts_ns else 0, self.heartbeat.get("ts_ns") or 0)

    @property
    def truncated(self) -> list[str]:
        tables = self.facts.get("truncated")
        return [str(table) for table in tables] if isinstance(tables, list) else []

    @property
    def damaged_originals(self) -> list[str]:
        """In a bundle, the tables that were damaged in the trace that it was made from."""
        return [key.removeprefix(LOST_ROWS) for key in self.mapping("missing") if key.startswith(LOST_ROWS)]

    @property
    def uses_gpus(self) -> bool:
        return bool(self.facts.get("gpus")) or "driver_calls" in self.files

    @functools.cached_property
    def peak_bytes(self) -> int:
        """The highest on any one device. Each file of peaks begins with the total."""
        starts = (next(iter(trace_files.read_batches(file)), None) for file in self.files.get("peak", []))
        return max((batch["allocated"][0].as_py() or 0 for batch in starts if batch), default=0)

    @property
    def exit_status(self) -> int | None:
        """The exit code, or minus the signal, if it is known and says that the process failed."""
        status = self.facts.get("exit_status")
        return status if type(status) is int and 0 < abs(status) < 256 else None

    @property
    def may_be_a_copy(self) -> bool:
        """Only missing heartbeats say that it ended. A copy of its files, made while it ran, would look the same."""
        return self.alive is None and not self.mapping("exit") and not self.exit_status

    @functools.cached_property
    def exit_state(self) -> str:
        ending = self.mapping("exit")
        if _awaits_status(self):
            return "running" if self.alive else "unknown"
        if ending:
            return str(ending["state"]) if ending.get("state") in _EXIT_STATES else "unknown"
        if self.text("mode") == "imported" or not self.facts:
            return "unknown"
        if self.exit_status:
            return "killed"
        if self.alive or (self.alive is None and time.time_ns() - self.last_seen_ns < HEARTBEAT_TIMEOUT_NS):
            return "running"
        exit_may_be_lost = self.problems or "facts" in self.truncated or not self.heartbeat
        return "unknown" if exit_may_be_lost else "killed"


def read_process(directory: Path, budget: liveness.WaitBudget | None = None) -> Process:
    """With `budget`, waits for a writer that is still writing the last rows of a process that has ended."""
    process = _read(directory)
    identity, writer = process.mapping("liveness"), process.mapping("writer")
    if process.mapping("exit") and not writer:
        return process
    alive = liveness.still_runs(process.pid, identity)
    if alive is False:
        is_written = functools.partial(liveness.still_runs, writer.get("pid"), identity | writer)
        if budget:
            budget.wait_while(is_written)
        alive = bool(is_written())
        if trace_files.list_files(directory) != process.files or _awaits_status(process):
            process = _read(directory)  # it ended just now, and may have closed its trace
    process.alive = alive
    return process


def _awaits_status(process: Process) -> bool:
    """Its program ended without an exception, which may have been by `sys.exit(1)`."""
    return bool(process.mapping("exit").get("awaits_status")) and "exit_status" not in process.facts


def _read(directory: Path) -> Process:
    process = Process(directory, trace_files.list_files(directory))
    times = []
    for file in process.files.get("facts", []):
        for row in trace_files.read_table(file, lambda *problem: process.problems.append(problem)).to_pylist():
            try:
                process.facts[row["key"]] = _parse_fact(row["value"])
            except (ValueError, TypeError, RecursionError):
                process.problems.append((file, trace_files.DAMAGED))
            times.append(row["ts_ns"] or 0)
    process.facts.pop(None, None)  # type: ignore[call-overload]
    if _awaits_status(process):
        with contextlib.suppress(OSError, IndexError), open(directory / EXIT_STATUS_FILE, "rb") as status:
            process.facts["exit_status"] = status.read(64)[-1]  # a child forked at exit writes before it
    if times:
        process.facts_ns = (min(times), max(times))
    return process


def _parse_fact(text: str) -> Any:
    value = json.loads(text, parse_constant=lambda _: None)
    if "\\ud" in text:  # an undecodable path leaves lone surrogates, which Arrow and DuckDB refuse
        value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value
