"""Samples host memory from the writer: the job, its loader workers, and the limits that they run under."""

import contextlib
import os
import time
from typing import Any

import psutil

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.common.codes import UNKNOWN
from torch_memtrace.environment.cgroup import Cgroup
from torch_memtrace.environment.process_memory import detailed_bytes, resident_bytes
from torch_memtrace.writing.inbox import Inbox

_STILL_BYTES, _STILL_S = 1 << 20, 5.0
_RISE_BYTES = 8 << 20
_ANSWER_S = 0.2  # the job answers after its next op


class HostPoller:
    def __init__(self, inbox: Inbox, pid: int) -> None:
        self.knows_tensors = True
        self._inbox, self._words, self._pid = inbox, inbox.channel.words, pid
        self.latest: dict[str, Any] = {}  # as in schema.SUMMARY
        self._workers: set[int] = set()
        self._cgroup, self._oom_kills = Cgroup((), 2), None
        with inbox.guard("host_limits"):
            self._cgroup = Cgroup.find()
            self._oom_kills = self._cgroup.oom_kills()
        self._last_rss, self._highest_rss, self._due = 0, 0, 0.0

    def add_loader_worker(self, pid: int) -> None:
        self._workers.add(pid)

    def sample_processes(self, notable: bool) -> None:
        """PSS is read rarely while RSS is constant."""
        has_moved = abs(resident_bytes(self._pid) - self._last_rss) > _STILL_BYTES
        if not (notable or self._workers or has_moved or time.monotonic() > self._due):
            return
        when, total = self._sample_job(), 0
        for pid in list(self._workers):
            if memory := detailed_bytes(pid):
                self._inbox.put("host_samples", *when, pid, "loader_worker", *memory, *[None] * 5)
                total += memory[1] or memory[0]
            else:
                self._workers.discard(pid)
        self.latest["loader_bytes"] = total

    def sample_new_high(self, notable: bool) -> None:
        """Sample at each new maximum of RSS. A steady job has none, so it pays nothing."""
        if resident_bytes(self._pid) > self._highest_rss + max(_RISE_BYTES, self._highest_rss // 50):
            self._sample_job()

    def _sample_job(self) -> tuple[int, int]:
        heap = self._ask_for_heap()
        when = self._inbox.now_ns(), self._words[layout.STEP]
        facts = self._inbox.facts
        sees_tensors = self.knows_tensors and "cpu_tensors" not in facts.get("missing", ())
        tensors = self._words[layout.CPU_BYTES] if sees_tensors else None
        if memory := detailed_bytes(self._pid):
            rss, pss, private, shared = memory
            self._last_rss, self._highest_rss = rss, max(self._highest_rss, rss)
            self._due, self.latest["host_bytes"] = time.monotonic() + _STILL_S, pss or rss
            if shared and (own := detailed_bytes(os.getpid())):  # the channel is shared memory, half of it the job's
                shared = max(shared - (own[3] or 0), 0)
            self._inbox.put("host_samples", *when, self._pid, "self", rss, pss, private, shared, tensors, *heap)
        return when

    def _ask_for_heap(self) -> list[int | None]:
        """See sources/host_allocators.py."""
        asked = self._words[layout.HEAP_ASKED] = time.monotonic_ns()
        self._inbox.request_periodic_tasks()
        while self._words[layout.HEAP_ANSWERED] < asked:
            if time.monotonic_ns() > asked + _ANSWER_S * 1e9:
                return [None] * len(layout.HEAP)
            time.sleep(0.002)
        return [None if self._words[word] == UNKNOWN else self._words[word] for word in layout.HEAP]

    def sample_limits(self, notable: bool) -> None:
        memory = psutil.virtual_memory()
        shm: tuple[int | None, int | None] = (None, None)
        with contextlib.suppress(OSError):
            disk = os.statvfs("/dev/shm")
            shm = disk.f_blocks * disk.f_frsize, (disk.f_blocks - disk.f_bfree) * disk.f_frsize
        self._oom_kills = self._cgroup.oom_kills()
        cgroup = *self._cgroup.limit_and_use(), self._oom_kills
        row = self.latest["host_limits"] = self._inbox.now_ns(), memory.total, memory.available, *cgroup, *shm
        self._inbox.put("host_limits", *row)

    def sample_after_death(self) -> bool:
        """Whether the OOM killer has just run. Only then is there a row, since the job's memory is no longer in it."""
        if self._cgroup.oom_kills() == self._oom_kills:
            return False
        self.sample_limits(True)
        return True
