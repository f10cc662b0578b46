"""A process holds a context or tensors on a GPU that is not its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row, Subject
from memtrace_analysis.text import words
from memtrace_analysis.text.units import count, format_size

_FIXES = {
    "never_chosen": "call torch.cuda.set_device({own}) before any other CUDA or distributed call",
    "chosen_late": "move torch.cuda.set_device({own}) above {where}",
    "switched": "find what changes the current device after set_device({own}), and restore it before {where}",
    "thread": "call torch.cuda.set_device({own}) at the start of that thread too: every new thread begins on cuda:0",
    "no_map_location": "pass map_location to torch.load: 'cpu', or torch.device('cuda', {own})",
    "wrong_map_location": "make map_location in torch.load 'cpu', or torch.device('cuda', {own})",
    "named": "name the process's own GPU, torch.device('cuda', {own}), in place of {device} at {where}",
    "unknown": "start each process with only its own GPU in CUDA_VISIBLE_DEVICES",
    "peer_copy": "list only the GPUs that the process needs in CUDA_VISIBLE_DEVICES",
    "rpc_thread": "list only the GPUs that each worker needs in its CUDA_VISIBLE_DEVICES",
}
_REASONS = {
    "no_map_location": "With no map_location, torch.load restores tensors to the GPU that they were saved from.",
    "peer_copy": "The first copy between two GPUs opens a context on every GPU that the process can see.",
    "rpc_thread": "PyTorch's RPC threads begin on the first visible GPU, and open a context when they return to it.",
}
_BY_CURRENT_DEVICE = ("never_chosen", "chosen_late", "switched", "thread")


def find(case: Case) -> Iterator[Finding]:
    if not case.has("devices WHERE stray"):
        return
    for rows, sql in case.evidence("stray_context").grouped("first_cause"):
        yield _finding(rows, sql)


def _finding(rows: list[Row], sql: str) -> Finding:
    direct = [row for row in rows if row["incidental"] == rows[0]["incidental"]]
    device = Counter(row["device"] for row in direct).most_common(1)[0][0]
    contexts = _acts([row for row in direct if row["cause"] == row["first_cause"]], "")
    tensors = _acts(direct, "tensor_")
    blamed = (tensors or contexts)[0]
    causes = {act["cause"]: act for act in [*_acts(direct, ""), *tensors]}
    return Finding(
        kind="stray_context",
        severity="info" if rows[0]["incidental"] else "warning",
        title=_title(rows, direct, device),
        details=[*_holdings(rows, direct), *(_REASONS[cause] for cause in causes if cause in _REASONS)],
        labelled=[
            *(("Created by", _creation(act)) for act in contexts[:3]),
            *(("Tensors from", _call(act)) for act in tensors[:3]),
        ],
        ranks=words.ranks_of(rows),
        device=device,
        bytes=words.total(rows, "wasted_bytes"),
        file=blamed["file"],
        line=blamed["line"],
        fix="; and ".join(_fix(act, rows) for act in causes.values()),
        evidence_sql=sql,
        seen_ns=min((row["created_ns"] for row in direct if row["created_ns"]), default=None),
        question=f"contexts on {device}" if direct == rows else "contexts",
        subjects=[Subject(row["process_id"], row["device"]) for row in rows],
        explained_by=["process_overhead"] if rows[0]["incidental"] else [],
    )


def _acts(rows: list[Row], prefix: str) -> list[Row]:
    """The distinct calls that created contexts, or with the prefix `tensor_`, tensors. The commonest is first."""
    keys = ("cause", "call", "file", "line")
    acts = [row | {key: row[prefix + key] for key in keys} for row in rows if row[prefix + "cause"]]
    examples = {tuple(act[key] for key in keys): act for act in reversed(acts)}
    return [examples[key] for key, _ in Counter(tuple(act[key] for key in keys) for act in acts).most_common()]


def _title(rows: list[Row], direct: list[Row], device: str) -> str:
    wasted = words.total(rows, "wasted_bytes")
    amount = "memory" if wasted is None else format_size(wasted)
    opening = f"{words.capitalised(words.whose(rows))} {words.either(words.actors(rows), 'holds', 'hold')} {amount}"
    owners = {rank for row in direct for rank in row["owner_ranks"] or ()}
    does = words.either(words.actors(rows), "it does", "they do")
    hosts = len({row["host"] for row in rows})
    if any(row["device"] != device for row in rows):
        gpus = count(len({row["gpu_id"] for row in rows}), "GPU")
        return f"{opening} on {gpus} that {does} not work on, above all {device}"
    indexes = {row["gpu_index"] for row in rows} - {None}
    place = f"GPU {min(indexes)}" if len(indexes) == 1 else device
    place += f" ({device})" if len(indexes) == 1 and device != f"cuda:{min(indexes)}" else ""
    place += f" of {hosts:,} hosts" if hosts > 1 else ""
    if owners:
        return f"{opening} on {place}, which belongs to {words.who(owners)}"
    return f"{opening} on {place}, which {does} not work on"


def _holdings(rows: list[Row], direct: list[Row]) -> Iterator[str]:
    sizes = [row["context_bytes"] for row in direct if row["context_bytes"] is not None]
    context = f"a CUDA context there ({words.size_range(sizes) if sizes else 'its size was not measured'})"
    tensors = [row["tensor_bytes"] for row in direct if row["tensor_bytes"]]
    if tensors:
        rest = f" and{'' if len(tensors) == len(direct) else ' in some cases'} {words.size_range(tensors)} of tensors"
    else:
        rest = " and no tensors" if all(row["tensor_bytes"] == 0 for row in direct) else ""
    yield f"{words.either(words.actors(direct), 'It', 'Each')} has {context}{rest}."
    if further := len(rows) - len(direct):
        copied = any(row["cause"] == "peer_copy" for row in rows)
        yield f"{'Copying between GPUs' if copied else 'PyTorch'} then opened {count(further, 'more context')}."


def _call(act: Row) -> str:
    call = "torch.load" if "map_location" in act["cause"] else act["call"] or "a call that was not seen"
    return f"{call} at {words.where(act)}" if act["file"] else call


def _creation(act: Row) -> str:
    if act["cause"] not in _BY_CURRENT_DEVICE:
        return _call(act)
    thread = "a second thread's" if act["cause"] == "thread" else "the thread's"
    return f"{_call(act)}, while {thread} current device was {act['current_device']}"


def _fix(act: Row, rows: list[Row]) -> str:
    """local_rank is offered only where it would pick the GPU that each rank went on to use."""
    if act["rank"] is None and act["own_device"] is None:
        return f"make no CUDA call in this process: leave {words.where(act) or 'that'} to the ranks"
    owned = {row["own_device"] for row in rows}
    if all(row["own_device"] in (None, f"cuda:{row['local_rank']}") for row in rows):
        own = "local_rank"
    else:
        own = (act["own_device"] or "").removeprefix("cuda:") if len(owned) == 1 else "own_gpu"
    return _FIXES[act["cause"]].format(own=own, where=words.where(act) or "that call", device=act["device"])
