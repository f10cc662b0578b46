"""What one run of the command showed, from its trace, its reports and the simulator's log."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from memtrace_analysis.dry_run.request import Request
from memtrace_analysis.dry_run.runner import Execution
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.readers import runs
from memtrace_analysis.result import Row
from memtrace_analysis.trace import Trace

_MIB = 1 << 20
_FIRST_UUID_BYTE = 0xA0  # uuid_bytes in the simulator's machine.cpp
_STEPS_TO_RECOVER = 2


@dataclass(frozen=True)
class Load:
    """One GPU, with all the processes that use it."""

    capacity: int
    allocated: int
    reserved: int
    outside_low: int
    outside_high: int
    workspace: int  # the upper estimate of cuDNN's, for which the simulator takes no memory
    rows: list[Row]  # of dry_run/peaks.sql, the highest first

    @property
    def state(self) -> int:
        return int(self.rows[0]["state_bytes"])

    @property
    def headroom(self) -> int:
        """How much more the tensors could take, with the upper estimates."""
        return self.capacity - self.outside_high - self.workspace - self.allocated


@dataclass(frozen=True)
class Measurement:
    execution: Execution
    trace: Path | None = None
    loads: list[Load] = field(default_factory=list)  # the fullest first
    ooms: list[Row] = field(default_factory=list)
    failure: Row | None = None
    activations: list[Row] = field(default_factory=list)
    uses_send_or_recv: bool = False

    @property
    def steps(self) -> int:
        return max((report["step"] for report in self.execution.reported("step")), default=0)

    @property
    def was_stopped(self) -> bool:
        """Also if the command ended while its job ran in the background."""
        stopped = {report["pid"] for report in self.execution.reported("stopped")}
        return self.execution.status is None or any(event["pid"] in stopped for event in self.execution.log)

    @property
    def ran_out(self) -> bool:
        """A job that caught its OOM has recovered only if it went on training."""
        in_library = any(event["event"] == "oom" and event["kind"] != "memory" for event in self.execution.log)
        return in_library or any(oom["later_steps"] < _STEPS_TO_RECOVER for oom in self.ooms)

    @property
    def unsupported(self) -> list[str]:
        return list(dict.fromkeys(event["call"] for event in self.execution.log if event["event"] == "unsupported"))


def measure(request: Request, execution: Execution) -> Measurement:
    """A shell script can run several programs. The one that counts ran out of memory, or else peaked highest."""
    found = [_measure_run(request, execution, run) for run in runs.list_runs(execution.traces)]
    chosen = max(
        found,
        key=lambda each: (each.ran_out, each.loads[0].allocated if each.loads else 0),
        default=Measurement(execution),
    )
    return replace(chosen, failure=next(filter(None, (each.failure for each in [chosen, *found])), None))


def _measure_run(request: Request, execution: Execution, run: runs.Run) -> Measurement:
    with Trace(run.path) as trace:
        rows = trace._database.rows
        by_gpu = defaultdict(list)
        for row in rows(load("dry_run/peaks")):
            by_gpu[int(row["gpu_uuid"].removeprefix("GPU-")[:2], 16) - _FIRST_UUID_BYTE].append(row)
        pids = {process.pid for process in run.processes}
        loads = [
            _load(request, [e for e in execution.log if e["gpu"] == gpu and e["pid"] in pids], peaks)
            for gpu, peaks in by_gpu.items()
        ]
        return Measurement(
            execution,
            run.path,
            sorted(loads, key=lambda each: each.headroom),
            rows(load("dry_run/ooms")),
            next(iter(rows(load("dry_run/failure"), was_stopped=execution.status is None)), None),
            rows(load("dry_run/activations")) if execution.status is None else [],
            bool(request.world_size and rows("SELECT 1 FROM collectives WHERE op IN ('send', 'recv') LIMIT 1")),
        )


def _load(request: Request, log: list[Row], peaks: list[Row]) -> Load:
    held: dict[int, Counter[str]] = defaultdict(Counter)  # by pid: bytes of memory, and the number of each other kind
    most: Counter[str] = Counter()
    for event in log:
        if event["event"] == "exit":
            held.pop(event["pid"], None)
        elif sign := {"alloc": 1, "free": -1}.get(event["event"]):
            kind = event["kind"]
            held[event["pid"]][kind] += sign * (event["bytes"] if kind == "memory" else 1)
            most[kind] = max(most[kind], sum(each[kind] for each in held.values()))
    low, high = (
        _MIB * (most["context"] * m.context_mib + most["handle"] * m.handle_mib + most["nccl"] * m.nccl_mib)
        for m in map(request.gpu.machine, (False, True))
    )
    return Load(
        capacity=request.gpu.memory_mib * _MIB,
        allocated=peaks[0]["gpu_peak_bytes"],
        reserved=most["memory"],
        outside_low=low,
        outside_high=high,
        workspace=max((event["bytes"] for event in log if event["kind"] == "workspace"), default=0),
        rows=peaks,
    )
