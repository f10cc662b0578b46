"""Runs the command once, and stops it after its last step."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from memtrace_analysis.dry_run.request import Request
from memtrace_analysis.dry_run.watcher import Watcher
from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.readers import runs
from memtrace_simulator import build, protocol, values
from memtrace_simulator.isolation import IsolatedCommand, IsolationUnavailable, Policy
from memtrace_simulator.machine import Machine, state_directory
from memtrace_simulator.protocol import Report
from torch_memtrace.probe import cache
from torch_memtrace.probe.support import ProbeUnavailable, require_support

_POLL_S = 0.1
_PATIENCE_S = 30  # for the traces to close


@dataclass(frozen=True)
class Execution:
    status: int | None  # None if the dry run stopped it
    reports: list[Report]
    log: list[Report]  # the simulator's
    traces: Path
    notes: list[str]

    def reported(self, event: str) -> list[Report]:
        return [report for report in self.reports if report["event"] == event]


@functools.cache
def prepare() -> Path:
    """Builds all that the job needs now, since what it built itself would be thrown away."""
    try:
        library = build.library()
        require_support()
        cache.built_probe([])
        values.library()
        return library
    except ProbeUnavailable as error:
        raise MemtraceError(f"A dry run is not possible here: {error}.") from None


def execute(request: Request, machine: Machine, scratch: Path) -> Execution:
    """The trace stays under `scratch`."""
    library, directory = prepare(), Path(tempfile.mkdtemp(dir=scratch))
    protocol.Plan(request.steps, request.world_size, request.rank).write(directory)
    machine, traces = replace(machine, log=str(directory / "simulator.log")), directory / "traces"
    traces.mkdir()
    watcher = Watcher(directory / protocol.REPORTS, Path(machine.log), request.steps)
    with state_directory() as state, tempfile.TemporaryDirectory(dir=directory, ignore_cleanup_errors=True) as caches:
        variables = request.environment(traces, Path(caches)) | {protocol.VARIABLE: str(directory)}
        policy = Policy(request.allow_writes, request.allow_network, writable=(directory, state))
        with _start(request.command, machine.environment(library, state, variables), policy) as command:
            status = _follow(command, watcher)
            _close_traces(traces)
    watcher.update()
    return Execution(status, watcher.reports.all, watcher.log.all, traces, command.notes)


def _start(command: list[str], environment: dict[str, str], policy: Policy) -> IsolatedCommand:
    try:
        return IsolatedCommand(command, environment, policy, output=sys.stderr.fileno())
    except IsolationUnavailable as error:
        raise MemtraceError(str(error)) from None
    except (FileNotFoundError, PermissionError) as error:
        example = f"-- python {command[0]}" if command[0].endswith(".py") else "-- python train.py"
        raise MemtraceError(
            f"Cannot run {command[0]}: {error.strerror}. Give a whole command, as in {example}"
        ) from None


def _follow(command: IsolatedCommand, watcher: Watcher) -> int | None:
    while True:
        status = command.wait(_POLL_S)
        watcher.update()
        if status is not None or watcher.is_over:
            return status


def _close_traces(traces: Path) -> None:
    """Asks the processes that are still recording to stop, and waits for every writer."""
    deadline, asked = time.monotonic() + _PATIENCE_S, set[int | None]()
    while time.monotonic() < deadline:
        running = {p.pid for run in runs.list_runs(traces) for p in run.all_processes if p.exit_state == "running"}
        if not running:
            return
        for pid in filter(None, running - asked):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, protocol.STOP_SIGNAL)
        asked |= running
        time.sleep(_POLL_S)
