"""What each kind of finding needs from a trace. Without it the kind is unknown: neither found nor clear."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from memtrace_analysis.engine.caveats import name_processes
from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.findings.finding import Finding
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.text.units import name_ranks


@dataclass(frozen=True)
class Mode:
    """Some process must have been recorded in a mode other than these."""

    too_poor: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class Needs:
    """`to_find` and `to_rule_out` hold keys of the fact `missing`."""

    if_clear: str  # what is known when the kind is ruled out
    to_find: tuple[str, ...] = ()  # without one of these, a finding could be false too
    to_rule_out: tuple[str, ...] = ()  # without one of these, what is found is true, but more may be there
    mode: Mode | None = None
    doubts: tuple[str, ...] = ()  # keys of `_DOUBTS`
    between_ranks: bool = False  # a lone process cannot have the fault
    ends_the_job: bool = False  # so a job that still runs may yet have it


# By their query in queries/findings/doubts. Each completes "Not checked, because ...".
_DOUBTS = {
    "few_iterations": "the trace has fewer than ten steps or iterations",
    "few_gpu_iterations": "the trace has fewer than ten steps or iterations",
    "few_host_samples": "the trace has too few samples of host memory after warm-up",
    "no_nvml_sizes": "NVML gave no size of the process",
    "no_nvml_samples": "the trace has no NVML sample",
    "loads_without_steps": "the trace has fewer than two optimizer steps",
    "backward_without_steps": "the trace has fewer than two optimizer steps",
    "unknown_capacity": "it is unknown how much of the GPU was in use",
    "unknown_ending": "the exit status is unknown",
    "unmeasured_communicators": "the size of a communicator is unknown, as that of a non-blocking one is",
    "unseen_completion": "the completion of collectives was not seen",
}
RECORDED = Mode(("imported",), "an imported file shows only the allocator; record with TORCH_MEMTRACE=1 for these")
NATIVE = Mode(("imported", "fallback"), "only the native recorder sees what frees a tensor and what autograd keeps")
_CUDA = ("cuda_allocations", "cuda_blocks")
_TENSORS = (*_CUDA, "cpu_tensors")
_ALL = ("allocations", "disk", "writer", "history")  # a process that recorded none has no findings about them either
NEEDS = {
    "collective_mismatch": Needs(
        "the ranks' collectives, sends and receives match",
        (), ("collectives", "collective_ends"), RECORDED, ("unseen_completion",), between_ranks=True, ends_the_job=True,
    ),
    "communicator_overhead": Needs(
        "NCCL's communicators hold little",
        ("nvml", "communicators"), ("gpu_processes",), RECORDED, ("unmeasured_communicators",),
    ),
    "data_parallel_imbalance": Needs(
        "no GPU peaks far above the others under DataParallel", (*_CUDA, "workspaces"), (*_ALL, "ops")
    ),
    "ddp_bucket_copy": Needs("no DDP model keeps both buckets and gradients", _TENSORS, _ALL, RECORDED),
    "eval_mode": Needs(
        "eval mode did not raise the peak of training", _TENSORS, _ALL, NATIVE, ("backward_without_steps",)
    ),
    "foreign_process": Needs(
        "no other job holds much of this job's GPUs",
        ("nvml",), ("gpu_processes", "gpu_totals"), RECORDED, ("no_nvml_samples",),
    ),
    "fragmentation": Needs("no allocation failed beside unused cache, and little cache is tied up", _CUDA, _ALL),
    "gc_retained": Needs(
        "no tensors pile up until the cycle collector runs", _TENSORS, _ALL, NATIVE, ("few_iterations",)
    ),
    "host_duplicate": Needs(
        "the ranks of a host hold no large copies of one CPU tensor",
        ("cpu_tensors",), _ALL, RECORDED, between_ranks=True,
    ),
    "host_growth": Needs(
        "host memory outside tensors stays level",
        (), (*_ALL, "cpu_tensors", "host_memory"), doubts=("few_iterations", "few_host_samples"),
    ),
    "killed": Needs("no process was killed", mode=RECORDED, doubts=("unknown_ending",), ends_the_job=True),
    "leak": Needs(
        "no line's tensors keep growing, over ten or more iterations",
        (*_TENSORS, "pinned_blocks"), (*_ALL, "windows", "site_totals"), doubts=("few_iterations",),
    ),
    "near_limit": Needs("no process comes close to its limit", _CUDA, _ALL, RECORDED, ("unknown_capacity",)),
    "oom": Needs("no allocation failed", (), (*_ALL, "cuda_allocations", "ooms"), ends_the_job=True),
    "outside_allocator": Needs(
        "little GPU memory is held outside PyTorch's allocator",
        ("nvml", *_CUDA), _ALL, RECORDED, ("no_nvml_sizes", "few_gpu_iterations"),
    ),
    "pinned_memory": Needs("little pinned memory is unused", ("pinned_blocks",), _ALL),
    "process_overhead": Needs(
        "no model is split over processes that cost more than it does",
        (*_CUDA, "library_memory", "workspaces"), (*_ALL, "nvml", "context_lines", "collectives"), RECORDED,
    ),
    "rank_imbalance": Needs("ranks that do the same work peak alike", _TENSORS, _ALL, RECORDED, between_ranks=True),
    "rpc_retained": Needs(
        "no RPC worker keeps the results of many requests", (*_TENSORS, "workspaces"), _ALL, RECORDED
    ),
    "shm_pressure": Needs("/dev/shm has enough free space", (), ("host_limits",)),
    "spike": Needs("no short-lived tensor or unusual step sets the peak", _TENSORS, (*_ALL, "ops")),
    "stale_checkpoint": Needs(
        "no loaded checkpoint outlives the start of training", _TENSORS, _ALL, RECORDED, ("loads_without_steps",)
    ),
    "stray_context": Needs("no process uses a GPU that is not its own", _CUDA, (*_ALL, "context_lines"), RECORDED),
    "unsharded_state": Needs(
        "no sharded model holds most of its state whole", _TENSORS, (*_ALL, "ops"), RECORDED, between_ranks=True
    ),
    "unused_gradients": Needs(
        "few gradients belong to no optimizer", _TENSORS, _ALL, NATIVE, ("backward_without_steps",)
    ),
    "unused_graph": Needs(
        "no forward pass saves much for a backward that never comes", (*_TENSORS, "ops"), _ALL, NATIVE
    ),
}  # fmt: skip
# The memory that each key is about. Any other key is about all of it.
_MEMORY = {
    "cpu_tensors": "cpu",
    "pinned_blocks": "pinned",
    **dict.fromkeys((*_CUDA, "context_lines", "communicators", "library_memory", "workspaces"), "cuda"),
    **dict.fromkeys(("nvml", "gpu_processes", "gpu_totals"), "cuda"),
}


def is_possible(kind: str, run: Run) -> bool:
    """An imported file may be one rank's of many."""
    return not NEEDS[kind].between_ranks or run.imported or len(run.ranks) + len(run.missing_ranks) > 1


def lacking_mode(kind: str, run: Run) -> str | None:
    """Why the kind cannot be looked for at all, if that is so."""
    mode = NEEDS[kind].mode
    return mode.reason if mode and all(p.text("mode") in mode.too_poor for p in run.processes) else None


def blind_spots(kind: str, run: Run) -> Iterator[str]:
    """What was not recorded, so that more may be there than is found. Each completes "Not checked, because ..."."""
    for key in (*NEEDS[kind].to_find, *NEEDS[kind].to_rule_out):
        if blind := [process for process in run.processes if process.does_work and lacks(process, key)]:
            yield ("NVML was not available" if key == "nvml" else f"the trace has no {key}") + _whose(blind, run)


def doubts(kind: str, database: Database) -> Iterator[str]:
    """Why finding nothing does not rule the kind out."""
    run = database.run
    if run.missing_ranks:
        yield f"the trace lacks {name_ranks(run.missing_ranks)}"
    if database.workspace.caveats.damaged_tables() - {"", "heartbeats"}:
        yield "files of the trace are damaged"
    if NEEDS[kind].ends_the_job and run.running:
        yield "the job is still running"
    for name in NEEDS[kind].doubts:
        ids = set(database.remembered(load(f"findings/doubts/{name}"))["process_id"].to_pylist())
        if affected := [process for process in run.processes if process.does_work and process.process_id in ids]:
            yield _DOUBTS[name] + _whose(affected, run)
            return


def _whose(affected: list[Process], run: Run) -> str:
    is_everyone = len(affected) == sum(process.does_work for process in run.processes)
    return "" if is_everyone else f" for {name_processes(affected)}"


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
