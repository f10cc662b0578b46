"""What to change after an OOM: whatever took the room, and otherwise what a replay shows to help."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from memtrace_analysis.errors import MemtraceError
from memtrace_analysis.findings import Case, Row
from memtrace_analysis.findings.kinds import _keepers, _oom_particulars, eval_mode, unused_gradients
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size
from memtrace_analysis.whatif import advice
from memtrace_analysis.whatif.predictor import Predictor

WAIT_INSTEAD = (
    "in place of record_stream, make the allocating stream wait for the other (wait_stream) before the tensor is"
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
    "unrecorded": "record again with PyTorch's default allocator and the native probe, to see what holds the memory",
    "deferred": WAIT_INSTEAD,
}
_BY_KIND = {"eval_mode": eval_mode.FIX, "unused_gradients": unused_gradients.FIX}
_MOST_OPTIONS = 4
_HOARD_ENTRIES = 16


def remedy_for(case: Case, oom: Row) -> dict[str, Any]:
    """The fields of a Finding that say what to do. `labelled` is to be added to the finding's own."""
    if oom["verdict"] in _BY_VERDICT:
        return {"fix": _BY_VERDICT[oom["verdict"]]}
    if oom["verdict"] == "starved":
        return {"fix": _leave_room(oom)}
    for keeper in oom["keepers"] or ():
        needed = max(oom["requested_bytes"] or 0, oom["allocated_bytes"] / 10)
        if keeper["via"] == "traceback" and keeper["bytes"] >= needed:
            return {"fix": _keepers.cure(keeper)}
    kind = oom["underlying_kind"]
    if kind and oom["verdict"] not in ("fragmented", "too_large"):
        mend = f"mend the {kind} finding, which is what took the room"
        return {"fix": f"{mend}: {_BY_KIND[kind]}" if kind in _BY_KIND else mend}
    predictor = case.predictor(oom["process_id"], oom["device"], oom)
    if oom["keepers"] and _is_hoard(oom["keepers"][0], oom):
        return {"fix": _keepers.cure(oom["keepers"][0])}
    if predictor is None or (oom["requester"] and oom["verdict"] == "unknown"):
        return {"fix": _untried(oom)}
    if oom["requester"]:  # the allocator was refused nothing, so a replay cannot tell what is enough
        return {"fix": _untried(oom, predictor)}
    setting = advice.better_setting(predictor) if oom["verdict"] == "fragmented" else None
    if setting is not None:
        return as_options([setting], "at least ")
    particular = _oom_particulars.find(case, oom, predictor)
    return particular if "fix" in particular else _replayed(case, oom, predictor, particular.get("labelled", []))


def _is_hoard(keeper: Row, oom: Row) -> bool:
    """Many results, in a collection of the user's that outlives the model's call. No curve is needed to see that."""
    is_results = keeper["is_users"] and not keeper["is_model_state"] and "forward(): " not in keeper["path"]
    is_many = keeper["kind"] is not None and min(keeper["entries"] or 0, keeper["blocks"]) >= _HOARD_ENTRIES
    return bool(is_results and is_many and keeper["limit"] is None and keeper["bytes"] > oom["allocated_bytes"] / 2)


def _leave_room(oom: Row) -> str:
    cap = "leave room outside the cache with torch.cuda.set_per_process_memory_fraction(0.9)"
    first = "; or give init_process_group a device_id and use each group once at the start" * (
        oom["requester"] == "NCCL"
    )
    if oom["releasable_bytes"] is not None and oom["releasable_bytes"] < oom["cached_bytes"] / 10:
        return f"{cap}{first}. Live tensors pin the cache's segments, so empty_cache() would not help"
    return f"call torch.cuda.empty_cache() before this line; or {cap}{first}"


def as_options(found: Sequence[advice.Advice], bound: str = "") -> dict[str, Any]:
    options = [
        f"{each.text} (saves {bound}{format_size(each.saves)}{'' if each.is_enough else ', which is not enough'})"
        for each in found[:_MOST_OPTIONS]
    ]
    return {"fix": "; or ".join(options), "options": options, "saves_bytes": found[0].saves}


def _replayed(case: Case, oom: Row, predictor: Predictor, labelled: list[tuple[str, str]]) -> dict[str, Any]:
    try:
        found = advice.ways_to_shrink(predictor, len(case.database.run.ranks))
    except MemtraceError:
        found = []
    if not found:
        return {"fix": _untried(oom, predictor), "labelled": labelled}
    if reached := advice.blocks_reached(predictor):
        labelled = [
            *labelled,
            ("Reached", "module {} of {} in the first forward pass, which needs more".format(*reached)),
        ]
    scope = "up to the failure only. After a run that fits, `memtrace whatif --largest-batch` gives the limit"
    return as_options(found) | {"labelled": [*labelled, ("Replayed", scope)]}


def _untried(oom: Row, predictor: Predictor | None = None) -> str:
    if oom["requester"] and oom["verdict"] == "unknown":
        return "see with nvidia-smi what else holds the GPU, and check the limits on host memory, such as ulimit -v"
    if oom["verdict"] == "fragmented":
        return "allocate the tensors that pin the segments first, as the fragmentation finding describes"
    if oom["verdict"] == "too_large" or (oom["requested_bytes"] or 0) > (oom["allocated_bytes"] or 0):
        fix = "check the shapes that reach this line, and compute it in chunks or on a smaller batch"
    else:
        largest = next((words.where(line) for line in oom["lines"] or () if line["file"]), None)
        fix = f"hold fewer or smaller tensors at once{f', beginning with those from {largest}' if largest else ''}"
    if predictor is None or not predictor.history.forms:
        fix += (
            ". This trace is too poor to try a smaller batch size or checkpointing on; a native recording with"
            " TORCH_MEMTRACE=1 is not"
        )
    return f"raise torch.cuda.set_per_process_memory_fraction, or {fix}" if oom["verdict"] == "limit" else fix
