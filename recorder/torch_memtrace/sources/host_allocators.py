"""Host memory figures that only the process itself can read: what malloc and the pinned allocator hold."""

import ctypes
import gc
import resource
import time

import torch

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.outbox import Outbox
from torch_memtrace.common.codes import UNKNOWN

_TIME_SHARE = 200  # malloc walks its free lists to answer, so the next call waits this many times as long


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in (
            "arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost",
        )
    )  # fmt: skip


_mallinfo = getattr(ctypes.PyDLL(None), "mallinfo2", None)  # glibc 2.33 and later
if _mallinfo is not None:
    _mallinfo.restype = _MallocInfo


def _pinned_memory() -> tuple[int, int]:
    if not torch.cuda.is_initialized() or not hasattr(torch.cuda, "host_memory_stats"):
        return UNKNOWN, UNKNOWN
    stats = torch.cuda.host_memory_stats()
    if "active_bytes.current" in stats:
        return stats["allocated_bytes.current"], stats["active_bytes.current"]
    return stats.get("reserved_bytes.current", UNKNOWN), stats.get("allocated_bytes.current", UNKNOWN)  # up to 2.9


class HostAllocators:
    """Answers when writing/host_poller.py asks, which then reads the rest of the same instant from outside."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._malloc_is_due = 0.0
        self._is_last = False

    def sample_at_next_turn(self) -> None:
        self._is_last, self._malloc_is_due = True, 0.0

    def sample(self) -> None:
        words = self._outbox.channel.words
        if self._is_last or words[layout.HEAP_ASKED] > words[layout.HEAP_ANSWERED]:
            for word, figure in zip(layout.HEAP, (*self._malloc_memory(), *_pinned_memory()), strict=True):
                words[word] = figure
            # The final sample also answers any request in the next second.
            words[layout.HEAP_ANSWERED] = time.monotonic_ns() + (10**9 if self._is_last else 0)
            self._is_last = False
        self._outbox.set_facts(gc={"enabled": gc.isenabled(), "thresholds": list(gc.get_threshold())})
        self._outbox.set_facts(file_limit=resource.getrlimit(resource.RLIMIT_NOFILE)[0])

    def _malloc_memory(self) -> tuple[int, int]:
        if _mallinfo is None or time.monotonic() < self._malloc_is_due:
            return UNKNOWN, UNKNOWN
        started = time.thread_time()
        info = _mallinfo()
        self._malloc_is_due = time.monotonic() + _TIME_SHARE * (time.thread_time() - started)
        return (info.uordblks + info.hblkhd, info.fordblks) if info.arena else (UNKNOWN, UNKNOWN)
