"""Collectives in fallback mode, through the process group hooks that torch has from 2.14 on."""

from __future__ import annotations

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from torch_memtrace import state
from torch_memtrace.common.codes import CPU
from torch_memtrace.common.introspection import field
from torch_memtrace.recording import Recording

_HOOK_ID = 0x6D656D74
_RENAMED = {"allreduce": "all_reduce", "allgather": "all_gather", "alltoall": "all_to_all"}
_COUNTED_BY_OUTPUT = ("scatter", "recv")
_call_ids = itertools.count(1)
_counts: dict[object, Iterator[int]] = defaultdict(itertools.count)


def watch(recorder: Recording, group: Any, name: str) -> None:
    if not hasattr(group, "register_pre_hook"):
        recorder.outbox.missing("collectives", "fallback mode needs torch 2.14 to record collectives")
        return

    def on_entry(call: Any) -> None:
        if state.recorder is recorder:
            with recorder.guard("collectives"):
                _record(recorder, name, call)

    group.register_pre_hook(_HOOK_ID, on_entry)


def _record(recorder: Recording, group: str, call: Any) -> None:
    op = _RENAMED.get(call.name.name.lower(), call.name.name.lower())
    if op in ("split", "new_window", "unknown"):
        return
    tensors = call.output_tensors if op in _COUNTED_BY_OUTPUT else call.input_tensors
    tensors = [] if op == "barrier" else tensors or call.output_tensors
    size = sum(field(tensor, "nbytes") for tensor in tensors)  # numel() would show in a TorchScript trace
    elements = sum(map(_elements, tensors))
    dtype = str(field(tensors[0], "dtype")).removeprefix("torch.") if tensors else None
    device = field(tensors[0], "device").index if tensors and field(tensors[0], "is_cuda") else CPU
    peer = call.root if call.root is not None and call.root >= 0 else None
    numbers = (None, next(_counts[group, op, peer])) if op in ("send", "recv") else (next(_counts[group]), None)
    gathered = sum(map(_elements, call.output_tensors)) if op == "all_gather" else None
    where = recorder.probe.here(), threading.get_native_id(), recorder.steps
    outbox = recorder.outbox
    what = op, size, elements, dtype, device, peer
    matching = numbers[1], None, None, gathered or None
    outbox.put("collectives", next(_call_ids), outbox.now_ns(), group, numbers[0], *what, *where, *matching)


def _elements(tensor: Any) -> int:
    return int(field(tensor, "nbytes") // field(tensor, "itemsize"))
