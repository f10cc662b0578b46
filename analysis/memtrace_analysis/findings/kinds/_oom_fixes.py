"""What to change after an OOM: whatever used up the memory, and otherwise what a replay shows to help."""

from typing import Any

from memtrace_analysis.findings import Context, Row, oom_step
from memtrace_analysis.findings.finding import as_options
from memtrace_analysis.findings.kinds import _keepers, _one_call, _oom_special_cases, _waste
from memtrace_analysis.text import words
from memtrace_analysis.whatif import advice
from memtrace_analysis.whatif.advice import Advice
from memtrace_analysis.whatif.dry_run_command import dry_run_command
from memtrace_analysis.whatif.predictor import Predictor

CHECK_SHAPES = "check the shapes that reach this line, and compute it in chunks or on a smaller batch"
WAIT_INSTEAD = (
    "instead of record_stream, make the allocating stream wait for the other (wait_stream) before the tensor is"
    " freed, or synchronise now and then so that the CPU cannot run far ahead"
)
_BY_VERDICT = {
    "misplaced": (
        "keep each rank on its own GPU: call torch.cuda.set_device(local_rank), and give torch.load a map_location"
    ),
    "strays": "move the other ranks off this GPU, as the stray_context finding describes",
    "neighbour": "end the other processes (nvidia-smi lists them), or choose a free GPU with CUDA_VISIBLE_DEVICES",
    "shared": "give each rank a GPU of its own with torch.cuda.set_device(local_rank), or run fewer ranks on this one",
    "outside": "free or limit that memory, as the outside_allocator finding describes",
    "unrecorded": "record again with PyTorch's default allocator and the native recorder, to see what holds the memory",
    "deferred": WAIT_INSTEAD,
}
MAX_OPTIONS = 4
_MANY_ENTRIES = 16


def choose(context: Context, oom: Row) -> dict[str, Any]:
    """The fields of a Finding that say what to do. Its `labels` and `facts` are to be added to the finding's own."""
    if oom["verdict"] in _BY_VERDICT:
        return {"fix": _BY_VERDICT[oom["verdict"]]}
    if oom["verdict"] == "starved":
        return {"fix": _shrink_the_cache(oom)}
    if fix := _of_the_cause(oom):
        return fix
    predictor = context.predictor_at(oom)
    if predictor is None or oom["requester"]:  # the allocator was refused nothing, so a replay cannot tell what helps
        return {"fix": _without_replay(oom, predictor)}
    special = {} if oom["verdict"] == "fragmented" else _oom_special_cases.find(context, oom, predictor.history)
    labels = special.get("labels", {}) | {"Whole step": oom_step.describe(predictor)}
    # Waste comes first, since its fix changes no result. It is known only up to the failure.
    waste = sorted([*_waste.at_oom(context, oom), *_one_call.at_oom(context, oom)], key=lambda fix: -fix[1])
    found = [Advice(fix, saves, is_lower_bound=True) for fix, saves in waste]
    if "fix" in special:
        found.append(Advice(special["fix"], special.get("saves_bytes") or 0, is_lower_bound=True))
    else:
        found += (each for each in advice.options(predictor) if each.changes or not waste)
    found = found or [Advice(_without_replay(oom, predictor))]
    if not found[0].is_enough and predictor.history.tensors:
        command = dry_run_command(context.run, predictor.device)
        labels["Note"] = f"the trace gives only a lower bound on what the job needs. To check a fix, run {command}"
    return as_options(found[:MAX_OPTIONS]) | {"labels": labels, "facts": oom_step.facts(predictor)}


def _of_the_cause(oom: Row) -> dict[str, Any]:
    keepers, kind = oom["keepers"] or [], oom["underlying_kind"]
    for keeper in keepers:
        needed = max(oom["requested_bytes"] or 0, oom["allocated_bytes"] / 10)
        if keeper["via"] == "traceback" and keeper["bytes"] >= needed:
            return {"fix": _keepers.fix(keeper)}
    if kind and oom["verdict"] not in ("fragmented", "too_large"):
        return {"fix": f"see the {kind} finding, which explains what used up the memory", "takes_fix_of": kind}
    return {"fix": _keepers.fix(keepers[0])} if keepers and _collects_results(keepers[0], oom) else {}


def _collects_results(keeper: Row, oom: Row) -> bool:
    """Many results, in a collection of the user's that outlives the model's call. That needs no growth curve."""
    is_results = keeper["is_users"] and not keeper["is_model_state"] and "forward(): " not in keeper["path"]
    is_many = keeper["kind"] is not None and min(keeper["entries"] or 0, keeper["blocks"]) >= _MANY_ENTRIES
    return bool(is_results and is_many and keeper["limit"] is None and keeper["bytes"] > oom["allocated_bytes"] / 2)


def _shrink_the_cache(oom: Row) -> str:
    fix = "leave memory free outside PyTorch's cache with torch.cuda.set_per_process_memory_fraction(0.9)"
    if oom["requester"] == "NCCL":
        fix += "; or give init_process_group a device_id and use each group once at the start"
    if oom["releasable_bytes"] is not None and oom["releasable_bytes"] < oom["cached_bytes"] / 10:
        return f"{fix}. The cached segments also contain live tensors, so empty_cache() would not help"
    return f"call torch.cuda.empty_cache() before this line; or {fix}"


def _without_replay(oom: Row, predictor: Predictor | None) -> str:
    if oom["requester"] and oom["verdict"] == "unknown":
        return "see with nvidia-smi what else uses the GPU, and check the limits on host memory, such as ulimit -v"
    if oom["verdict"] == "fragmented":
        return "allocate long-lived tensors before large temporary ones, as the fragmentation finding describes"
    if oom["verdict"] == "too_large" or (oom["requested_bytes"] or 0) > (oom["allocated_bytes"] or 0):
        fix = CHECK_SHAPES
    else:
        largest = next((words.where(line) for line in oom["lines"] or () if line["file"]), None)
        fix = f"hold fewer or smaller tensors at once{f', beginning with those from {largest}' if largest else ''}"
    if oom["allocated_bytes"] != 0 and (predictor is None or not predictor.history.tensors):
        fix += (
            ". This trace lacks the tensor shapes needed to predict a smaller batch size or activation checkpointing;"
            " record with TORCH_MEMTRACE=1 and the native recorder for that"
        )
    return f"raise torch.cuda.set_per_process_memory_fraction, or {fix}" if oom["verdict"] == "limit" else fix
