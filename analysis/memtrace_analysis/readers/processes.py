"""One process's directory: its files, its facts and whether it still runs."""

from __future__ import annotations

import functools
import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memtrace_analysis.readers import streams
from memtrace_analysis.readers.streams import TraceFile

_EXIT_STATES = ("clean", "exception", "running", "killed", "unknown")
_SILENCE_NS = 30 * 10**9  # heartbeats come every second, but clocks differ and shared file systems lag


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

    def text(self, key: str) -> str | None:
        value = self.facts.get(key)
        return value if isinstance(value, str) else None

    def number(self, key: str, limit: int = 2**31) -> int | None:
        value = self.facts.get(key)
        return value if type(value) is int and 0 <= value < limit else None

    def mapping(self, key: str) -> dict[str, Any]:
        value = self.facts.get(key)
        return value if isinstance(value, dict) else {}

    @property
    def host(self) -> str | None:
        return self.text("host")

    @property
    def pid(self) -> int | None:
        return self.number("pid")

    @property
    def name(self) -> str:
        return f"rank {self.rank}" if self.rank is not None else f"process {self.pid or self.directory.name}"

    @property
    def started_ns(self) -> int:
        if self.facts_ns is None:
            return min((file.modified_ns for files in self.files.values() for file in files), default=0)
        return self.number("started_ns", 2**63) or self.facts_ns[0]

    @functools.cached_property
    def heartbeat(self) -> dict[str, Any]:
        """The last one, or nothing."""
        rows = map(streams.read_last_row, reversed(self.files.get("heartbeats", [])))
        return next(filter(None, rows), {})

    @property
    def last_seen_ns(self) -> int:
        return max(self.started_ns, self.facts_ns[1] if self.facts_ns else 0, self.heartbeat.get("ts_ns") or 0)

    @property
    def truncated(self) -> list[str]:
        tables = self.facts.get("truncated")
        return [str(table) for table in tables] if isinstance(tables, list) else []

    @functools.cached_property
    def exit_state(self) -> str:
        goodbye = self.mapping("exit")
        if goodbye:
            return str(goodbye["state"]) if goodbye.get("state") in _EXIT_STATES else "unknown"
        if self.text("mode") == "imported" or not self.facts:
            return "unknown"
        if self.alive or (self.alive is None and time.time_ns() - self.last_seen_ns < _SILENCE_NS):
            return "running"
        goodbye_may_be_lost = self.problems or "facts" in self.truncated or not self.heartbeat
        return "unknown" if goodbye_may_be_lost else "killed"


def read_process(directory: Path) -> Process:
    process = _read(directory)
    if not process.mapping("exit"):
        alive = _still_runs(process)
        if alive is False and streams.list_files(directory) != process.files:
            process = _read(directory)  # it ended just now, perhaps with a goodbye
        process.alive = alive
    return process


def _read(directory: Path) -> Process:
    process = Process(directory, streams.list_files(directory))
    times = []
    for file in process.files.get("facts", []):
        for row in streams.read_table(file, lambda *problem: process.problems.append(problem)).to_pylist():
            try:
                process.facts[row["key"]] = _parse_fact(row["value"])
            except (ValueError, TypeError, RecursionError):
                process.problems.append((file, streams.DAMAGED))
            times.append(row["ts_ns"] or 0)
    process.facts.pop(None, None)  # type: ignore[call-overload]
    if times:
        process.facts_ns = (min(times), max(times))
    return process


def _parse_fact(text: str) -> Any:
    value = json.loads(text, parse_constant=lambda _: None)
    if "\\ud" in text:  # an undecodable path leaves lone surrogates, which Arrow and DuckDB refuse
        value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _still_runs(process: Process) -> bool | None:
    liveness = process.mapping("liveness")
    if not liveness or (liveness.get("boot_id"), liveness.get("pid_namespace")) != _this_system():
        return None
    try:
        status = Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None if _hidden(process.pid) else False
    except OSError:
        return None
    state, start_ticks = status[0], status[19].decode()
    return state not in (b"Z", b"X") and start_ticks == str(liveness.get("start_ticks"))


def _hidden(pid: int | None) -> bool:
    """/proc can be mounted so that it hides other users' processes."""
    try:
        return pid is None or os.getpgid(pid) >= 0
    except OSError as error:
        return not isinstance(error, ProcessLookupError)


@functools.cache
def _this_system() -> tuple[str, str] | None:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.readlink("/proc/self/ns/pid")
    except OSError:
        return None
