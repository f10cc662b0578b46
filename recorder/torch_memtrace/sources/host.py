"""Samples host memory: this process, its loader workers, and the limits that they run under."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import re
import time
from typing import TYPE_CHECKING

import psutil
import torch

from torch_memtrace.sources.cgroup import Cgroup

if TYPE_CHECKING:
    from torch_memtrace.recorder import Recorder

_FIGURE = re.compile(rb"^(\w+):\s+(\d+) kB", re.MULTILINE)
_STILL_BYTES, _STILL_S = 1 << 20, 5.0
_RISE_BYTES = 8 << 20
_LEAVE_SHARE, _LEAVE_GRACE_S = 0.01, 0.25  # of each loader's life, and beyond that for the whole job


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in (
            "arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost",
        )
    )  # fmt: skip


_mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None)  # glibc 2.33 and later
if _mallinfo is not None:
    _mallinfo.restype = _MallocInfo


def _process_memory(pid: int) -> tuple[int | None, ...] | None:
    """RSS, PSS, private dirty and shared memory; psutil has only the first two."""
    try:
        with open(f"/proc/{pid}/smaps_rollup", "rb", buffering=0) as file:
            figures = {name: int(kib) * 1024 for name, kib in _FIGURE.findall(file.read(8192))}
        return (
            tuple(figures.get(name) for name in (b"Rss", b"Pss", b"Private_Dirty", b"Pss_Shmem")) if figures else None
        )
    except OSError:
        with contextlib.suppress(psutil.Error):
            if rss := psutil.Process(pid).memory_info().rss:
                return rss, None, None, None
    return None


def _malloc_memory() -> tuple[int | None, int | None]:
    info = _mallinfo() if _mallinfo else None
    return (info.uordblks + info.hblkhd, info.fordblks) if info and info.arena else (None, None)


def _pinned_memory() -> tuple[int | None, int | None]:
    if not torch.cuda.is_initialized() or not hasattr(torch.cuda, "host_memory_stats"):
        return None, None
    stats = torch.cuda.host_memory_stats()
    if "active_bytes.current" in stats:
        return stats["allocated_bytes.current"], stats["active_bytes.current"]
    return stats.get("reserved_bytes.current"), stats.get("allocated_bytes.current")  # as torch 2.9 names them


class Host:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._outbox = recorder, recorder.outbox
        self._workers: set[int] = set()
        self._cgroup: Cgroup | None = None
        self._process = psutil.Process()
        self._last_rss, self._due = 0, 0.0
        self._highest_rss, self._leave_grace_s = 0, _LEAVE_GRACE_S
        self._workers_started = self._seconds_per_worker = 0.0

    def add_loader_worker(self, pid: int, forked: bool) -> None:
        self._workers.add(pid)
        self._workers_started = time.monotonic()
        if forked:  # it starts with no pages of its own, and may have copied its dataset by the first sample
            when = self._outbox.now_ns(), self._recorder.steps
            self._outbox.put("host_samples", *when, pid, "loader_worker", None, None, 0, *[None] * 6)

    def sample_processes(self, notable: bool) -> None:
        outbox, recorder = self._outbox, self._recorder
        when = outbox.now_ns(), recorder.steps
        if self._has_changed(notable):
            self._sample_self(*when)
        self._sample_workers(*when)
        outbox.set_facts(gc={"enabled": gc.isenabled(), "thresholds": list(gc.get_threshold())})

    def sample_new_high(self, notable: bool) -> None:
        """Growth is followed closely. It has an end, so this costs a steady job nothing."""
        if self._process.memory_info().rss > self._highest_rss + max(_RISE_BYTES, self._highest_rss // 50):
            self._sample_self(self._outbox.now_ns(), self._recorder.steps)

    def _sample_self(self, ts_ns: int, step: int) -> None:
        if own := _process_memory(self._recorder.pid):
            self._highest_rss = max(self._highest_rss, own[0] or 0)
            inside = self._recorder.probe.cpu_bytes(), *_malloc_memory(), *_pinned_memory()
            self._outbox.put("host_samples", ts_ns, step, self._recorder.pid, "self", *own, *inside)

    def take_leave_of_workers(self) -> None:
        """They are at their fullest as they end. The job waits for this sample, so it is taken only if it is cheap."""
        cost_s = self._seconds_per_worker * len(self._workers)
        if 0 < cost_s < self._leave_grace_s + _LEAVE_SHARE * (time.monotonic() - self._workers_started):
            self._workers_started, self._leave_grace_s = time.monotonic(), max(self._leave_grace_s - cost_s, 0)
            self._sample_workers(self._outbox.now_ns(), self._recorder.steps)

    def _sample_workers(self, ts_ns: int, step: int) -> None:
        for pid in list(self._workers):
            started = time.thread_time()
            if memory := _process_memory(pid):
                self._seconds_per_worker = time.thread_time() - started
                self._outbox.put("host_samples", ts_ns, step, pid, "loader_worker", *memory, *[None] * 5)
            else:
                self._workers.discard(pid)

    def _has_changed(self, notable: bool) -> bool:
        """PSS takes a walk over every page, so it is read rarely while RSS, which costs nothing, stands still."""
        rss, now = self._process.memory_info().rss, time.monotonic()
        if not (notable or self._workers or abs(rss - self._last_rss) > _STILL_BYTES or now > self._due):
            return False
        self._last_rss, self._due = rss, now + _STILL_S
        return True

    def sample_limits(self, notable: bool) -> None:
        self._cgroup = self._cgroup or Cgroup.find()
        memory = psutil.virtual_memory()
        shm: tuple[int | None, int | None] = (None, None)
        with contextlib.suppress(OSError):
            disk = os.statvfs("/dev/shm")
            shm = disk.f_blocks * disk.f_frsize, (disk.f_blocks - disk.f_bfree) * disk.f_frsize
        cgroup = *self._cgroup.limit_and_use(), self._cgroup.oom_kills()
        self._outbox.put("host_limits", self._outbox.now_ns(), memory.total, memory.available, *cgroup, *shm)
