"""A process holds a context or tensors on a GPU that is not its own."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_size

_FIXES = {
    "never_chosen": "call torch.cuda.set_device({own}) before any other CUDA or distributed call",
    "chosen_late": "move torch.cuda.set_device({own}) above {where}",
    "switched": "find what changes the current device after set_device({own}), and restore it before {where}",
    "thread": "call torch.cuda.set_device({own}) at the start of that thread too: every new thread begins on cuda:0",
    "no_map_location": "pass map_location to torch.load: 'cpu', or torch.device('cuda', {own})",
    "wrong_map_location": "make map_location in torch.load 'cpu', or torch.device('cuda', {own})",
    "named": "use the process's own GPU, torch.device('cuda', {own}), instead of {device} at {where}",
    "unknown": "start each process with only its own GPU in CUDA_VISIBLE_DEVICES",
    "peer_copy": "list only the GPUs that the process needs in CUDA_VISIBLE_DEVICES",
    "rpc_thread": "list only the GPUs that each worker needs in its CUDA_VISIBLE_DEVICES",
}
_REASONS = {
    "no_map_location": "With no map_location, torch.load restores tensors to the GPU that they were saved from.",
    "peer_copy": "The first copy between two GPUs creates a context on every GPU that the process can see.",
    "rpc_thread": "PyTorch's RPC threads begin on the first visible GPU, and create a context when they return to it.",
}
_BY_CURRENT_DEVICE = ("never_chosen", "chosen_late", "switched", "thread")


@rule("stray_context", "first_cause", only_if=["devices WHERE stray"])
def find(evidence: Evidence, first: Row) -> Finding:
    rows = evidence.rows
    direct = [row for row in rows if row["incidental"] == first["incidental"]]
    device = Counter(row["device"] for row in direct).most_common(1)[0][0]
    contexts = _distinct_calls([row for row in direct if row["cause"] == row["first_cause"]], "")
    tensors = _distinct_calls(direct, "tensor_")
    blamed = (tensors or contexts)[0]
    causes = {call["cause"]: call for call in [*_distinct_calls(direct, ""), *tensors]}
    return evidence.finding(
        severity="info" if first["incidental"] else "warning",
        title=_title(evidence, direct, device),
        details=[*_details(rows, direct), *(_REASONS[cause] for cause in causes if cause in _REASONS)],
        labels={"Created by": map(_creation, contexts[:3]), "Tensors from": map(_call, tensors[:3])},
        facts=replace(evidence, rows=direct).facts(
            "context_bytes tensor_bytes",
            contexts=len(rows),
            gpus=len({row["gpu_id"] for row in rows}),
            cause=first["first_cause"],
        ),
        device=device,
        bytes=words.total(rows, "wasted_bytes"),
        file=blamed["file"],
        line=blamed["line"],
        fix="; and ".join(_fix(call, rows) for call in causes.values()),
        seen_ns=min((row["created_ns"] for row in direct if row["created_ns"]), default=None),
        question=f"contexts on {device}" if direct == rows else "contexts",
        explained_by=["process_overhead"] if first["incidental"] else [],
    )


def _distinct_calls(rows: list[Row], prefix: str) -> list[Row]:
    """The distinct calls that created contexts, or with the prefix `tensor_`, tensors. The most common is first."""
    keys = ("cause", "call", "file", "line")
    calls = [row | {key: row[prefix + key] for key in keys} for row in rows if row[prefix + "cause"]]
    examples = {tuple(call[key] for key in keys): call for call in reversed(calls)}
    return [examples[key] for key, _ in Counter(tuple(call[key] for key in keys) for call in calls).most_common()]


def _title(evidence: Evidence, direct: list[Row], device: str) -> str:
    rows, wasted = evidence.rows, words.total(evidence.rows, "wasted_bytes")
    opening = f"{evidence.ranks_and('hold')} {'memory' if wasted is None else format_size(wasted)}"
    unused = f"{words.either(rows, 'it does', 'they do')} not work on"
    if any(row["device"] != device for row in rows):
        return f"{opening} on {count(len({row['gpu_id'] for row in rows}), 'GPU')} that {unused}, mainly {device}"
    gpu = device
    if len(indexes := {row["gpu_index"] for row in rows} - {None}) == 1:
        index = indexes.pop()
        gpu = f"GPU {index}" if device == f"cuda:{index}" else f"GPU {index} ({device})"
    if (hosts := len({row["host"] for row in rows})) > 1:
        gpu += f" of {hosts:,} hosts"
    owners = {rank for row in direct for rank in row["owner_ranks"] or ()}
    return f"{opening} on {gpu}, which {f'belongs to {words.who(owners)}' if owners else unused}"


def _details(rows: list[Row], direct: list[Row]) -> Iterator[str]:
    sizes = [row["context_bytes"] for row in direct if row["context_bytes"] is not None]
    context = f"a CUDA context there ({words.size_range(sizes) if sizes else 'its size was not measured'})"
    tensors = [row["tensor_bytes"] for row in direct if row["tensor_bytes"]]
    if tensors:
        rest = f" and{'' if len(tensors) == len(direct) else ' in some cases'} {words.size_range(tensors)} of tensors"
    else:
        rest = " and no tensors" if all(row["tensor_bytes"] == 0 for row in direct) else ""
    yield f"{words.either(direct, 'It', 'Each')} has {context}{rest}."
    if further := len(rows) - len(direct):
        copied = any(row["cause"] == "peer_copy" for row in rows)
        yield f"{'Copying between GPUs' if copied else 'PyTorch'} then created {count(further, 'more context')}."


def _call(call: Row) -> str:
    name = "torch.load" if "map_location" in call["cause"] else call["call"] or "an unrecorded call"
    return f"{name} at {words.where(call)}" if call["file"] else name


def _creation(call: Row) -> str:
    if call["cause"] not in _BY_CURRENT_DEVICE:
        return _call(call)
    thread = "a second thread's" if call["cause"] == "thread" else "the thread's"
    return f"{_call(call)}, while {thread} current device was {call['current_device']}"


def _fix(call: Row, rows: list[Row]) -> str:
    """local_rank is offered only where it would pick the GPU that each rank went on to use."""
    if call["rank"] is None and call["own_device"] is None:
        return f"make no CUDA call in this process: leave {words.where(call) or 'that'} to the ranks"
    owned = {row["own_device"] for row in rows}
    if all(row["own_device"] in (None, f"cuda:{row['local_rank']}") for row in rows):
        own = "local_rank"
    else:
        own = (call["own_device"] or "").removeprefix("cuda:") if len(owned) == 1 else "own_gpu"
    return _FIXES[call["cause"]].format(own=own, where=words.where(call) or "that call", device=call["device"])
