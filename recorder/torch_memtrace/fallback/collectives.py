"""Collectives in fallback mode, through the process group hooks that torch has from 2.14 on."""

from __future__ import annotations

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from torch_memtrace import schema, state

if TYPE_CHECKING:
    from torch_memtrace.recorder import Recorder

_HOOK_ID = 0x6D656D74
_RENAMED = {"allreduce": "all_reduce", "allgather": "all_gather", "alltoall": "all_to_all"}
_COUNTED_BY_OUTPUT = ("scatter", "recv")
_call_ids = itertools.count(1)
_counts: dict[str, Iterator[int]] = defaultdict(itertools.count)


def watch(recorder: Recorder, group: Any, name: str) -> None:
    if not hasattr(group, "register_pre_hook"):
        recorder.outbox.missing("collectives", "fallback mode needs torch 2.14 to record collectives")
        return

    def on_entry(call: Any) -> None:
        if state.recorder is recorder:
            with recorder.guard("collectives"):
                _record(recorder, name, call)

    group.register_pre_hook(_HOOK_ID, on_entry)


def _record(recorder: Recorder, group: str, call: Any) -> None:
    op = _RENAMED.get(call.name.name.lower(), call.name.name.lower())
    if op in ("split", "new_window", "unknown"):
        return
    tensors = call.output_tensors if op in _COUNTED_BY_OUTPUT else call.input_tensors
    tensors = [] if op == "barrier" else tensors or call.output_tensors
    seq = None if op in ("send", "recv") else next(_counts[group])
    elements = sum(tensor.numel() for tensor in tensors)
    size = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
    dtype = str(tensors[0].dtype).removeprefix("torch.") if tensors else None
    device = tensors[0].get_device() if tensors else schema.CPU
    peer = call.root if call.root is not None and call.root >= 0 else None
    where = recorder.probe.here(), threading.get_native_id(), recorder.steps
    outbox = recorder.outbox
    outbox.put(
        "collectives", next(_call_ids), outbox.now_ns(), group, seq, op, size, elements, dtype, device, peer, *where
    )
