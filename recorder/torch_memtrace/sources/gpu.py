"""Samples NVML. Listing processes holds a lock of the driver's for milliseconds, so one process polls for the host."""

from __future__ import annotations

import fcntl
import os
from typing import TYPE_CHECKING, TextIO

import psutil
import torch

from torch_memtrace.launch import safe_name
from torch_memtrace.sources import nvml

if TYPE_CHECKING:
    from torch_memtrace.recorder import Recorder

_REPEAT_NS = 10**10


class GpuPoller:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._outbox = recorder, recorder.outbox
        self._lock: TextIO | None = None
        self._is_poller = False
        self._last: dict[str, tuple[nvml.Usage, int]] = {}
        self._in_job: dict[int, bool | None] = {}

    def sample(self, notable: bool) -> None:
        if torch.version.cuda is None or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
            return
        own = tuple(self._recorder.cuda.uuids_with_context())
        if not self._polls() and not (notable and own):
            return
        if reason := nvml.unavailable():
            if own:
                self._outbox.missing("nvml", reason)
            return
        for gpu in nvml.gpus():
            if self._is_poller or gpu.uuid.endswith(own):
                self._sample_gpu(gpu, notable and gpu.uuid.endswith(own))

    def resign(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock, self._is_poller = None, False

    def _polls(self) -> bool:
        """The kernel releases the lock when its holder ends, and a forked child does not inherit it."""
        if self._is_poller:
            return True
        try:
            path = os.path.join(self._recorder.launch.directory, f".nvml-{safe_name(os.uname().nodename)}.lock")
            self._lock = self._lock or open(path, "a")  # noqa: SIM115
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._is_poller = True
        except (BlockingIOError, PermissionError, FileNotFoundError):
            pass
        except OSError:  # a file system without locks
            self._is_poller = not self._outbox.facts.get("local_rank")
        return self._is_poller

    def _sample_gpu(self, gpu: nvml.Gpu, always: bool) -> None:
        started = self._outbox.now_ns()
        usage = nvml.usage(gpu)
        now = self._outbox.now_ns()
        last_usage, last_ns = self._last.get(gpu.uuid, (None, 0))
        if usage == last_usage and now - last_ns < _REPEAT_NS and not always:
            return
        self._last[gpu.uuid] = usage, now
        if usage.used_bytes is None:
            self._outbox.missing("gpu_totals", "NVML does not report this GPU's memory")
        if usage.by_pid is None or None in usage.by_pid.values():
            self._outbox.missing("gpu_processes", "NVML does not report memory by process here")
        sample = (now, started, gpu.uuid, gpu.index, usage.total_bytes)
        rows = [(pid, used, self._belongs(pid)) for pid, used in (usage.by_pid or {}).items()]
        for row in [(None, usage.used_bytes, None), *rows]:
            self._outbox.put("gpu_samples", *sample, *row)

    def _belongs(self, pid: int) -> bool | None:
        if pid not in self._in_job:
            if len(self._in_job) > 10_000:
                self._in_job.clear()
            try:
                lineage = [pid, *(parent.pid for parent in psutil.Process(pid).parents())]
                self._in_job[pid] = self._recorder.launch.root_pid in lineage
            except (psutil.Error, ValueError):
                self._in_job[pid] = None
        return self._in_job[pid]
