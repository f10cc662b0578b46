"""The collectives in a profile."""

from __future__ import annotations

import re
from typing import Any

from memtrace_analysis.importers import values
from memtrace_analysis.importers.history import History
from memtrace_analysis.importers.profiler.events import TraceEvent

_OPS = {
    op.replace("_", ""): op
    for op in (
        "all_reduce", "all_gather", "all_to_all", "reduce_scatter", "reduce", "broadcast", "gather", "scatter",
        "monitored_barrier", "barrier", "send", "recv",
    )
}  # fmt: skip
_CALL = re.compile(rf"(?:c10d::|nccl:|gloo:)({'|'.join(_OPS)})")
_DTYPES = {
    "Float": ("float32", 4), "Double": ("float64", 8), "Half": ("float16", 2), "BFloat16": ("bfloat16", 2),
    "Long": ("int64", 8), "Int": ("int32", 4), "Byte": ("uint8", 1), "Char": ("int8", 1), "Bool": ("bool", 1),
}  # fmt: skip


def collective_op(name: str) -> str | None:
    match = _CALL.match(name.replace("_", ""))
    return _OPS[match[1]] if match else None


class Collectives:
    """A profile starts anywhere, so a call's count in its group is unknown and ranks cannot be matched."""

    def __init__(self, history: History, events: list[TraceEvent]) -> None:
        self._history = history
        # Backends' own ranges repeat the c10d:: ones, which traces before PyTorch 1.13 lack.
        self._prefix = ("c10d::",) if any(e.name.startswith("c10d::") for e in events) else ("nccl:", "gloo:")
        self._latest: dict[int, dict[str, Any]] = {}  # by thread
        self._groups: set[str] = set()

    def is_call(self, event: TraceEvent) -> bool:
        return event.name.startswith(self._prefix) and collective_op(event.name) is not None

    def add(self, event: TraceEvent, site_id: int, step: int | None) -> None:
        call = {"call_id": len(self._history.collectives) + 1, "ts_ns": event.ts_ns, "end_ns": event.end_ns}
        call |= {"site_id": site_id, "thread": event.thread}
        self._latest[event.thread] = {**call, "op": collective_op(event.name), "step": step}
        self._history.collectives.append(self._latest[event.thread])

    def describe(self, event: TraceEvent) -> None:
        """Add the sizes and the group from a record_param_comms range to the call that encloses it."""
        call, arguments = self._latest.get(event.thread), event.arguments
        if call is None or event.ts_ns > call["end_ns"] or arguments.get("Collective name") in (None, "wait", "init"):
            return
        side = "Out" if call["op"] in ("scatter", "recv") else "In"
        elements = values.optional_count(arguments.get(f"{side} msg nelems"), 1 << 50)
        dtype, width = _DTYPES.get(values.text(arguments.get("dtype")), (None, None))
        name = values.text(arguments.get("Process Group Name")) or None
        size = None if elements is None or width is None else elements * width
        call.update(elements=elements, dtype=dtype, bytes=0 if call["op"] == "barrier" else size, group_name=name)
        if name and name not in self._groups:
            self._groups.add(name)
            description = values.text(arguments.get("Process Group Description")) or None
            ranks = _ranks(values.text(arguments.get("Process Group Ranks")))
            self._history.groups.append(
                {"ts_ns": event.ts_ns, "group_name": name, "description": description, "ranks": ranks}
            )


def _ranks(listed: str) -> list[int] | None:
    """The profiler abbreviates a long list with an ellipsis."""
    if not re.fullmatch(r"\[\d{1,9}(, ?\d{1,9})*\]", listed, re.ASCII):
        return None
    return [int(rank) for rank in listed[1:-1].split(",")]
