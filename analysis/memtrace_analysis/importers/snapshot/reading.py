"""Read what torch.cuda.memory._dump_snapshot wrote."""

from __future__ import annotations

import bisect
import heapq
from typing import Any

from memtrace_analysis.importers import values
from memtrace_analysis.importers.history import History
from memtrace_analysis.importers.limits import Refusal, too_large
from memtrace_analysis.importers.snapshot import plain_pickle
from memtrace_analysis.importers.snapshot.replay import DeviceReplay
from memtrace_analysis.importers.snapshot.stacks import Stacks
from memtrace_analysis.importers.snapshot.state import Blocks, read_state
from torch_memtrace.replay.block_sizes import BlockSizes
from torch_memtrace.schema import Kind

_BYTES_PER_RECORD = 8  # a real entry or block takes 25 or more; a repeated reference to one takes 2
_NEVER_RECORDED = "modules, CPU memory, contexts, collectives and memory outside the allocator"


def read_snapshot(data: bytes) -> History:
    snapshot = plain_pickle.load(data)
    if isinstance(snapshot, list):
        snapshot = {"segments": snapshot}
    if "segments" not in values.mapping(snapshot):
        raise Refusal("is a pickle, but not a memory snapshot. Write one with torch.cuda.memory._dump_snapshot.")
    segments = values.records(snapshot["segments"], "the segments")
    traces = snapshot.get("device_traces") or []
    if not isinstance(traces, list):
        raise values.Malformed("device_traces is not a list")
    parts = [*traces, *(segment.get("blocks") for segment in segments)]
    if sum(len(part) for part in parts if isinstance(part, list)) > len(data) // _BYTES_PER_RECORD:
        raise too_large("has more entries than a file of its size can hold")

    history = History(missing={_NEVER_RECORDED: "a PyTorch snapshot does not hold them"})
    settings = values.mapping(snapshot.get("allocator_settings"))
    blocks, sizes = Blocks(Stacks(history.sites)), BlockSizes(settings)
    states = read_state(segments, blocks)
    entries = {values.ordinal(n): values.records(trace, "the entries") for n, trace in enumerate(traces) if trace}
    steps = _Steps(snapshot.get("external_annotations"))
    replays = []
    for device in sorted({*states, *entries}):
        replays.append(DeviceReplay(device, states[device], blocks, sizes, steps.in_optimizer))
        replays[-1].run(entries.get(device, []))
    history.opening = [row for replay in replays for row in replay.opening]
    history.events = list(heapq.merge(*(replay.events for replay in replays), key=lambda event: event.ts_ns))
    if not history.opening and not history.events:
        raise Refusal("is a snapshot with no memory in it. Take it after the job has allocated on a GPU.")
    if history.events and history.events[0].ts_ns:
        history.add_steps([end for end in steps.ends if end >= history.events[0].ts_ns])
    _describe_allocator(history, settings)
    if simulated := values.mapping(snapshot.get("simulated")):  # as `memtrace export` writes it
        history.facts["simulated"] = {"gpu": values.text(simulated.get("gpu"))}
    _note_gaps(history, replays)
    return history


class _Steps:
    """The outermost Optimizer.step ranges among a snapshot's annotations."""

    def __init__(self, annotations: Any) -> None:
        self._starts: list[int] = []
        self.ends: list[int] = []
        depth = start = 0
        for annotation in map(values.mapping, annotations if isinstance(annotations, list) else []):
            time_us = values.optional_count(annotation.get("time_us"), 1 << 52)
            if time_us is None or not values.text(annotation.get("name")).startswith("Optimizer.step#"):
                continue
            if annotation.get("stage") == "START":
                start = start if depth else time_us * 1000
                depth += 1
            elif depth:
                depth -= 1
                if depth == 0:
                    self._starts.append(start)
                    self.ends.append(time_us * 1000)

    def in_optimizer(self, ts_ns: int) -> bool:
        index = bisect.bisect_left(self.ends, ts_ns)
        return index < len(self.ends) and self._starts[index] <= ts_ns


def _describe_allocator(history: History, settings: dict[Any, Any]) -> None:
    mapped = any(row.kind in (Kind.LIVE_MAPPING, Kind.SEGMENT_MAP) for row in (*history.opening, *history.events))
    history.facts["allocator"] = {
        "backend": "native",
        "expandable_segments": mapped or settings.get("expandable_segments") is True,
    }
    variables = {name: values.text(settings.get(name)) for name in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")}
    history.facts["settings"] = {name: value for name, value in variables.items() if value}


def _note_gaps(history: History, replays: list[DeviceReplay]) -> None:
    missing = history.missing
    if not history.events:
        missing["history"] = "the snapshot holds only its final state, so that is the only peak known"
    elif any(row.kind == Kind.LIVE_BLOCK for row in history.opening):
        missing["earlier history"] = "recording began mid-run; earlier peaks are unknown, and blocks may lack stacks"
    if not any(event.ts_ns for event in history.events[:1]):
        missing["times"] = "this snapshot has no timestamps"
    if not history.sites.has_frames:
        missing["stacks"] = "call torch.cuda.memory._record_memory_history() before the job allocates"
    if any(replay.estimated_sizes for replay in replays):
        missing["sizes of freed blocks"] = "they are estimated from the requested sizes, by the allocator's rounding"
    if unexplained := sum(replay.unexplained for replay in replays):
        missing["some entries"] = (
            f"{unexplained} blocks have no entry for their allocation or free, so the peak may be wrong"
        )
