"""Pick from a torch.profiler trace the events that matter for memory, in the order in which they happened."""

from __future__ import annotations

import contextlib
import re
import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TextIO

from memtrace_analysis.importers import values
from memtrace_analysis.importers.limits import MAX_TEXT_LENGTH, Refusal
from memtrace_analysis.importers.profiler.json_stream import JsonStream

MEMORY, OUT_OF_MEMORY = "[memory]", "[OutOfMemory]"
_HOST_CATEGORIES = {"cpu_op", "operator", "user_annotation", "python_function"}
_HEADER_KEYS = ("baseTimeNanoseconds", "cuda_runtime_version", "deviceProperties", "distributedInfo", "host_name")
_RANGE_ARGUMENTS = (
    "Sequence number", "Call stack", "Collective name", "In msg nelems", "Out msg nelems", "dtype",
    "Process Group Name", "Process Group Description", "Process Group Ranks",
)  # fmt: skip
_LINE = re.compile(r"\((\d{1,9})\): ")
_NO_ARGUMENTS: dict[str, Any] = {}


class TraceEvent(NamedTuple):
    ts_ns: int
    end_ns: int
    name: str
    category: str  # empty for a memory event
    thread: int
    arguments: dict[str, Any]


@dataclass
class Profile:
    header: dict[str, Any] = field(default_factory=dict)
    events: list[TraceEvent] = field(default_factory=list)
    pid: int | None = None
    _threads: dict[str, int] = field(default_factory=dict)

    def add(self, raw: Any) -> None:
        event = values.mapping(raw)
        name, category = event.get("name"), values.text(event.get("cat")).lower()
        arguments = values.mapping(event.get("args"))
        if name in (MEMORY, OUT_OF_MEMORY):
            self.pid = values.optional_count(event.get("pid"))
            category = ""
        elif category in _HOST_CATEGORIES and event.get("ph") == "X":
            arguments = {key: arguments[key] for key in _RANGE_ARGUMENTS if key in arguments} or _NO_ARGUMENTS
        else:
            return
        ts_ns = _nanoseconds(event.get("ts"))
        end_ns = ts_ns + max(_nanoseconds(event.get("dur", 0)), 0)
        thread = self._thread(event.get("tid"))
        self.events.append(
            TraceEvent(ts_ns, end_ns, sys.intern(_shortened(name)), sys.intern(category), thread, arguments)
        )

    def _thread(self, tid: Any) -> int:
        """Older traces give the id as text, and some ids do not fit the format's 32 bits."""
        if (number := values.optional_count(tid)) is not None:
            return number
        name = str(tid) if isinstance(tid, (int, str)) else ""
        if name.isdecimal() and len(name) < 10:
            return int(name)
        return self._threads.setdefault(name, len(self._threads) + 1)


def _shortened(name: Any) -> str:
    """A frame's name is taken apart first, since its line and function come after a path of any length."""
    if isinstance(name, str) and len(name) > MAX_TEXT_LENGTH and (frame := frame_in(name)):
        return "{}({}): {}".format(*frame)
    return values.text(name)


def frame_in(name: str) -> tuple[str, int, str] | None:
    """The file, line and function of a Python call, such as `train.py(41): main`."""
    if not (mark := _LINE.search(name, 1)) or mark.end() == len(name):
        return None
    return values.path(name[: mark.start()]), int(mark[1]), values.text(name[mark.end() :])


def read_profile(file: TextIO) -> Profile:
    stream, profile = JsonStream(file), Profile()
    found = False
    for key in ["traceEvents"] if stream.peek() == "[" else stream.keys():  # a bare array is the events alone
        if key == "traceEvents":
            found = True
            for event in stream.items():
                profile.add(event)
            continue
        value = stream.value()
        if key in _HEADER_KEYS:
            profile.header[key] = value
    if not found:
        raise Refusal("is JSON, but not a torch.profiler trace. Write one with profile.export_chrome_trace.")
    if stream.peek():
        raise Refusal("has more text after the end of its JSON. Keep each rank's trace in a file of its own.")
    # Enclosing ranges come first, then what they enclose, then memory events in the file's order.
    profile.events.sort(key=lambda event: (event.ts_ns, -event.end_ns, not event.category))
    return profile


def _nanoseconds(microseconds: Any) -> int:
    if isinstance(microseconds, str):
        with contextlib.suppress(ValueError):
            microseconds = float(microseconds)
    if type(microseconds) not in (int, float) or not abs(microseconds) < 1 << 51:
        raise values.Malformed("an event's time is missing or is not a plausible number")
    whole = int(microseconds)
    return whole * 1000 + round(float(microseconds - whole) * 1000)
