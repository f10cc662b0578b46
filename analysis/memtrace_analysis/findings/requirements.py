"""What each kind of finding needs from a trace. Without it the kind is unknown: neither found nor clear."""

from collections.abc import Iterator
from dataclasses import dataclass

from memtrace_analysis.engine.database import Database
from memtrace_analysis.engine.definitions import load
from memtrace_analysis.engine.trace_notes import name_processes
from memtrace_analysis.findings.finding import Finding
from memtrace_analysis.readers.processes import Process
from memtrace_analysis.readers.runs import Run
from memtrace_analysis.text.units import name_ranks

_CUDA = ("cuda_allocations", "cuda_blocks")
_TENSORS = (*_CUDA, "cpu_tensors")
_EVENTS = ("allocations", "disk", "writer", "history")  # a process that recorded none has no findings about them either
_USAGE = ("no_usage_facts", "hidden_reads")
_MODES = ("imported", "fallback", "native")  # each records more than the one before
_WHY_MODE_IS_NEEDED = {
    "fallback": "an imported file shows only the allocator; record with TORCH_MEMTRACE=1 for these",
    "native": "only the native recorder sees what frees a tensor and what autograd keeps",
}


@dataclass(frozen=True)
class Requirements:
    """`to_find` and `to_rule_out` hold keys of the fact `missing`."""

    if_clear: str  # what is known when the kind is ruled out
    to_find: tuple[str, ...] = _TENSORS  # without one of these, a finding could be false too
    to_rule_out: tuple[str, ...] = _EVENTS  # without one of these, what is found is true, but more may be there
    mode: str = "fallback"  # some process must have been recorded in this mode or a better one
    unless: tuple[str, ...] = ()  # keys of `_CANNOT_CHECK`
    between_ranks: bool = False  # a single process cannot have the fault
    measures_libraries: bool = False  # whose sizes are parameters of a dry run
    ends_the_job: bool = False  # so a job that still runs may yet have it


# By their query in queries/findings/cannot_check. Each completes "Not checked, because ...".
_CANNOT_CHECK = {
    "few_iterations": "the trace has fewer than ten steps or iterations",
    "few_gpu_iterations": "the trace has fewer than ten steps or iterations",
    "no_host_samples": "the trace has no samples of host memory",
    "no_host_limits": "the trace has no samples of host memory",
    "few_host_samples": "the trace has too few samples of host memory after warm-up",
    "no_nvml_sizes": "NVML did not report the process's GPU memory",
    "no_nvml_samples": "the trace has no NVML sample",
    "loads_without_steps": "the trace has fewer than two optimizer steps",
    "backward_without_steps": "the trace has fewer than two optimizer steps",
    "unknown_capacity": "it is unknown how much of the GPU was in use",
    "unknown_ending": "the exit status is unknown",
    "unmeasured_communicators": "an NCCL communicator could not be measured, as happens with a non-blocking one",
    "no_usage_facts": "the trace lacks the native recorder's facts on how tensors were used",
    "hidden_reads": "compiled code or a CUDA graph read tensors unseen",
    "unseen_later_reads": "the job did not finish two steps, or its heap was not scanned",
    "unseen_completion": "the trace does not show whether collectives completed",
}
REQUIREMENTS = {
    "collective_mismatch": Requirements(
        "the ranks' collectives, sends and receives match",
        (), ("collectives", "collective_ends"), unless=("unseen_completion",), between_ranks=True, ends_the_job=True,
    ),
    "communicator_overhead": Requirements(
        "NCCL's communicators use little memory",
        ("nvml", "communicators"), ("gpu_processes",), unless=("unmeasured_communicators",), measures_libraries=True,
    ),
    "data_parallel_imbalance": Requirements(
        "no GPU peaks far above the others under DataParallel", (*_CUDA, "workspaces"), (*_EVENTS, "ops"), "imported"
    ),
    "ddp_bucket_copy": Requirements("no DDP model keeps both buckets and gradients"),
    "eval_mode": Requirements(
        "eval mode did not raise the peak of training", mode="native", unless=("backward_without_steps",)
    ),
    "foreign_process": Requirements(
        "no other job holds much of this job's GPUs",
        ("nvml",), ("gpu_processes", "gpu_totals"), unless=("no_nvml_samples",),
    ),
    "fragmentation": Requirements(
        "no OOM was due to fragmentation, and little reserved memory is unusable", _CUDA, mode="imported"
    ),
    "gc_retained": Requirements(
        "no tensors pile up until Python's garbage collector runs", mode="native", unless=("few_iterations",)
    ),
    "host_duplicate": Requirements(
        "the ranks of a host hold no large copies of one CPU tensor", ("cpu_tensors",), between_ranks=True
    ),
    "host_growth": Requirements(
        "host memory outside tensors does not grow",
        (), (*_EVENTS, "cpu_tensors", "host_memory"), "imported",
        unless=("no_host_samples", "few_iterations", "few_host_samples"),
    ),
    "killed": Requirements("no process was killed", (), (), unless=("unknown_ending",), ends_the_job=True),
    "leak": Requirements(
        "no line's tensors keep growing, over ten or more iterations",
        (*_TENSORS, "pinned_blocks"), (*_EVENTS, "windows", "site_totals"), "imported", unless=("few_iterations",),
    ),
    "mostly_unread": Requirements(
        "no result that is mostly unread sets the peak", unless=_USAGE
    ),
    "near_limit": Requirements("no process comes close to its limit", _CUDA, unless=("unknown_capacity",)),
    "oom": Requirements(
        "no allocation failed", (), (*_EVENTS, "cuda_allocations", "ooms"), "imported", ends_the_job=True
    ),
    "outside_allocator": Requirements(
        "little GPU memory is held outside PyTorch's allocator",
        ("nvml", *_CUDA), unless=("no_nvml_sizes", "few_gpu_iterations"), measures_libraries=True,
    ),
    "pinned_memory": Requirements("little pinned memory is unused", ("pinned_blocks",), mode="imported"),
    "process_overhead": Requirements(
        "no model is split over processes whose CUDA contexts outweigh it",
        (*_CUDA, "library_memory", "workspaces"), (*_EVENTS, "nvml", "context_lines", "collectives"),
        measures_libraries=True,
    ),
    "rank_imbalance": Requirements("ranks that do the same work have similar peaks", between_ranks=True),
    "redundant_copy": Requirements(
        "no copy of something smaller sets the peak", unless=_USAGE
    ),
    "rpc_retained": Requirements("no RPC worker keeps the results of many requests", (*_TENSORS, "workspaces")),
    "shm_pressure": Requirements(
        "/dev/shm has enough free space", (), ("host_limits",), "imported", unless=("no_host_limits",)
    ),
    "spike": Requirements(
        "no short-lived tensor or unusual step sets the peak", to_rule_out=(*_EVENTS, "ops"), mode="imported"
    ),
    "stale_checkpoint": Requirements(
        "no loaded checkpoint file stays in memory once training starts", unless=("loads_without_steps",)
    ),
    "stray_context": Requirements("no process uses a GPU that is not its own", _CUDA, (*_EVENTS, "context_lines")),
    "unsharded_state": Requirements(
        "no sharded model holds most of its state unsharded", to_rule_out=(*_EVENTS, "ops"), between_ranks=True
    ),
    "unused_at_peak": Requirements(
        "freeing what is not read again would not lower the peak by a tenth",
        to_rule_out=(*_EVENTS, "keepers"), unless=(*_USAGE, "unseen_later_reads"),
    ),
    "unused_gradients": Requirements(
        "nearly all gradients are used by an optimizer", mode="native", unless=("backward_without_steps",)
    ),
    "unused_graph": Requirements(
        "no forward pass saves many activations without a backward pass", (*_TENSORS, "ops"), mode="native"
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
    return not REQUIREMENTS[kind].between_ranks or run.imported or len(run.ranks) + len(run.missing_ranks) > 1


def wrong_mode(kind: str, run: Run) -> str | None:
    """Why the kind cannot be looked for at all, if that is so."""
    if REQUIREMENTS[kind].measures_libraries and run.simulated.get("dry_run"):
        return "a dry run only estimates what contexts and libraries take"
    mode = REQUIREMENTS[kind].mode
    if all(process.text("mode") in _MODES[: _MODES.index(mode)] for process in run.processes):
        return _WHY_MODE_IS_NEEDED.get(mode)
    return None


def not_recorded(kind: str, run: Run) -> Iterator[str]:
    """What was not recorded, so that more may be there than is found. Each completes "Not checked, because ..."."""
    for key in (*REQUIREMENTS[kind].to_find, *REQUIREMENTS[kind].to_rule_out):
        if affected := [process for process in run.processes if process.does_work and lacks(process, key)]:
            reason = "NVML was not available" if key == "nvml" else f"the recording is incomplete (missing: {key})"
            yield reason + _whose(affected, run)


def reasons_not_ruled_out(kind: str, database: Database) -> Iterator[str]:
    """Why finding nothing does not rule the kind out."""
    run = database.run
    if run.missing_ranks:
        yield f"the trace lacks {name_ranks(run.missing_ranks)}"
    if database.workspace.notes.damaged_tables() - {"", "heartbeats"}:
        yield "files of the trace are damaged"
    if REQUIREMENTS[kind].ends_the_job and run.running:
        yield "the job is still running"
    for name in REQUIREMENTS[kind].unless:
        ids = set(database.cached_table(load(f"findings/cannot_check/{name}"))["process_id"].to_pylist())
        if affected := [process for process in run.processes if process.does_work and process.process_id in ids]:
            yield _CANNOT_CHECK[name] + _whose(affected, run)
            return


def _whose(affected: list[Process], run: Run) -> str:
    is_everyone = len(affected) == sum(process.does_work for process in run.processes)
    return "" if is_everyone else f" for {name_processes(affected)}"


def is_reliable(finding: Finding, run: Run) -> bool:
    """False if it is about memory that one of its processes recorded only in part."""
    about = {subject.process_id for subject in finding.subjects}
    return not any(
        lacks(process, key) and (finding.device is None or finding.device.startswith(_MEMORY.get(key, "")))
        for process in run.processes
        if process.process_id in about or process.rank in finding.ranks
        for key in REQUIREMENTS[finding.kind].to_find
    )


def lacks(process: Process, key: str) -> bool:
    """A process that uses no GPU loses nothing if a hook for GPUs is missing."""
    return key in process.mapping("missing") and (_MEMORY.get(key, "cpu") == "cpu" or process.uses_gpus)
