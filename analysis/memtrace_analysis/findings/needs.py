"""What each kind of finding needs from a trace. Without it the kind is "not checked", neither found nor absent."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from memtrace_analysis.engine.caveats import name_processes
from memtrace_analysis.findings.finding import Finding
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.runs import Run


@dataclass(frozen=True)
class Mode:
    """Some process must have been recorded in a mode other than these."""

    too_poor: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class Needs:
    """`to_find` and `to_rule_out` hold keys of the fact `missing`."""

    to_find: tuple[str, ...] = ()  # without one of these, a finding could be false too
    to_rule_out: tuple[str, ...] = ()  # without one of these, what is found is true, but more may be there
    mode: Mode | None = None
    between_ranks: bool = False  # a lone process cannot have the fault


RECORDED = Mode(("imported",), "an imported file shows only the allocator; record with TORCH_MEMTRACE=1 for these")
NATIVE = Mode(("imported", "fallback"), "only the native recorder sees what frees a tensor and what autograd keeps")
_CUDA = ("cuda_allocations", "cuda_blocks")
_TENSORS = (*_CUDA, "cpu_tensors")
_ALL = ("allocations",)  # a process that recorded none has no findings about them either
NEEDS = {
    "collective_mismatch": Needs((), ("collectives",), RECORDED, between_ranks=True),
    "communicator_overhead": Needs(("nvml", "communicators"), ("gpu_processes",), RECORDED),
    "data_parallel_imbalance": Needs((*_CUDA, "workspaces"), (*_ALL, "ops")),
    "ddp_bucket_copy": Needs(_TENSORS, _ALL),
    "eval_mode": Needs(_TENSORS, _ALL, NATIVE),
    "foreign_process": Needs(("nvml",), ("gpu_processes", "gpu_totals"), RECORDED),
    "fragmentation": Needs(_CUDA, _ALL),
    "gc_retained": Needs(_TENSORS, _ALL, NATIVE),
    "host_duplicate": Needs(("cpu_tensors",), _ALL, RECORDED, between_ranks=True),
    "host_growth": Needs((), (*_ALL, "cpu_tensors")),
    "killed": Needs(mode=RECORDED),
    "leak": Needs((*_TENSORS, "pinned_blocks"), _ALL),
    "near_limit": Needs(_CUDA, _ALL, RECORDED),
    "oom": Needs((), (*_ALL, "cuda_allocations")),
    "pinned_memory": Needs(("pinned_blocks",), _ALL),
    "process_overhead": Needs(
        (*_CUDA, "library_memory", "workspaces"),
        (*_ALL, "nvml", "context_lines", "collectives"),
        RECORDED,
    ),
    "rank_imbalance": Needs(_TENSORS, _ALL, RECORDED, between_ranks=True),
    "rpc_retained": Needs((*_TENSORS, "workspaces"), _ALL, RECORDED),
    "shm_pressure": Needs(),
    "spike": Needs(_TENSORS, (*_ALL, "ops")),
    "stale_checkpoint": Needs(_TENSORS, _ALL, RECORDED),
    "stray_context": Needs(_CUDA, (*_ALL, "context_lines"), RECORDED),
    "unsharded_state": Needs(_TENSORS, (*_ALL, "ops"), RECORDED, between_ranks=True),
    "unused_gradients": Needs(_TENSORS, _ALL, NATIVE),
    "unused_graph": Needs((*_TENSORS, "ops"), _ALL, NATIVE),
}
# The memory that each key is about. Any other key is about all of it.
_MEMORY = {
    "cpu_tensors": "cpu",
    "pinned_blocks": "pinned",
    **dict.fromkeys((*_CUDA, "context_lines", "communicators", "library_memory", "workspaces"), "cuda"),
    **dict.fromkeys(("nvml", "gpu_processes", "gpu_totals"), "cuda"),
}


def is_possible(kind: str, run: Run) -> bool:
    return not NEEDS[kind].between_ranks or len(run.ranks) + len(run.missing_ranks) > 1


def lacking_mode(kind: str, run: Run) -> str | None:
    """Why the kind cannot be looked for at all, if that is so."""
    mode = NEEDS[kind].mode
    return mode.reason if mode and all(p.text("mode") in mode.too_poor for p in run.processes) else None


def blind_spots(kind: str, run: Run) -> Iterator[str]:
    """Why the kind cannot be ruled out. Each completes "Not checked, because ..."."""
    workers = [process for process in run.processes if process.does_work]
    for key in (*NEEDS[kind].to_find, *NEEDS[kind].to_rule_out):
        if blind := [process for process in workers if lacks(process, key)]:
            whose = "" if len(blind) == len(workers) else f" for {name_processes(blind)}"
            yield "NVML was not available" + whose if key == "nvml" else f"the trace has no {key}{whose}"


def is_founded(finding: Finding, run: Run) -> bool:
    """False if it is about memory that one of its processes recorded only in part."""
    about = {subject.process_id for subject in finding.subjects}
    return not any(
        lacks(process, key) and (finding.device is None or finding.device.startswith(_MEMORY.get(key, "")))
        for process in run.processes
        if process.process_id in about or process.rank in finding.ranks
        for key in NEEDS[finding.kind].to_find
    )


def lacks(process: Process, key: str) -> bool:
    """A process that uses no GPU loses nothing by a hook for GPUs."""
    return key in process.mapping("missing") and (_MEMORY.get(key, "cpu") == "cpu" or process.uses_gpus)
