"""What to change after an OOM: whatever took the room, and otherwise whatever held the most."""

from __future__ import annotations

from memtrace_analysis.findings import Case, Row
from memtrace_analysis.findings.kinds import _keepers
from memtrace_analysis.text import words

EXPANDABLE = "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"
WAIT_INSTEAD = (
    "in place of record_stream, make the allocating stream wait for the other (wait_stream) before the tensor is"
    " freed, or synchronise now and then so that the CPU cannot run far ahead"
)
_BY_VERDICT = {
    "too_large": "check the shapes that reach this line, and compute it in chunks or on a smaller batch",
    "misplaced": (
        "keep each rank on its own GPU: call torch.cuda.set_device(local_rank), and give torch.load a map_location"
    ),
    "strays": "move the other ranks off this GPU, as the stray_context finding describes",
    "neighbour": "end the other processes (nvidia-smi lists them), or choose a free GPU with CUDA_VISIBLE_DEVICES",
    "shared": "give each rank a GPU of its own with torch.cuda.set_device(local_rank), or run fewer ranks on this one",
    "deferred": WAIT_INSTEAD,
    "fragmented": "let the allocator reuse its cache, as the fragmentation finding describes",
}
_STATE = ("parameter", "gradient", "optimizer_state")


def fix_for(case: Case, oom: Row) -> str:
    if oom["verdict"] in _BY_VERDICT:
        return _BY_VERDICT[oom["verdict"]]
    for keeper in oom["keepers"] or ():
        if keeper["via"] == "traceback" and keeper["bytes"] >= max(oom["requested_bytes"], oom["allocated_bytes"] / 10):
            return _keepers.cure(keeper)
    if oom["underlying_kind"]:
        return f"mend the {oom['underlying_kind']} finding, which is what took the room"
    smaller = _use_less(case, oom)
    return f"raise torch.cuda.set_per_process_memory_fraction, or {smaller}" if oom["verdict"] == "limit" else smaller


def _use_less(case: Case, oom: Row) -> str:
    held = {entry["category"]: entry["bytes"] for entry in oom["categories"] or ()}
    allocated, state = oom["allocated_bytes"] or 0, sum(held.get(category, 0) for category in _STATE)
    if (oom["requested_bytes"] or 0) > allocated:
        return "make this one tensor smaller: compute it in chunks, on a smaller batch or in a narrower dtype"
    if state > allocated / 2:
        return _shrink_the_model(case, oom, trains=state > held.get("parameter", 0))
    if (oom["in_graph_bytes"] or 0) > allocated / 4:
        more = "" if oom["uses_checkpointing"] else ", or recompute activations with torch.utils.checkpoint"
        return f"lower the batch size or sequence length (gradient accumulation keeps the effective batch){more}"
    if held.get("activation", 0) + held.get("temporary", 0) > allocated / 2:
        return "lower the batch size or sequence length"
    largest = next((words.where(line) for line in oom["lines"] or () if line["file"]), None)
    return f"hold fewer or smaller tensors at once{f', beginning with those from {largest}' if largest else ''}"


def _shrink_the_model(case: Case, oom: Row, trains: bool) -> str:
    wrappers = case.database.rows("SELECT wrapper FROM models WHERE process_id = $id", id=oom["process_id"])
    if any(row["wrapper"] == "fsdp" for row in wrappers):
        return "the model's own state takes most of the room: shard it over more GPUs, or offload it to the CPU"
    if trains:
        return "the model's own state takes most of the room: shard it with FSDP, or use an optimizer with less state"
    return "the parameters take most of the room: load them in a narrower dtype, or spread them over more GPUs"
