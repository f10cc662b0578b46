"""Samples NVML. Listing processes holds a driver lock for milliseconds, so few writers poll.

One writer polls for all that see the same GPUs: one for the host, unless a cgroup gives each task its own GPUs.
"""

import fcntl
import os
import zlib
from typing import Any, TextIO

import psutil

from torch_memtrace.environment import nvml
from torch_memtrace.environment.launch import safe_name
from torch_memtrace.writing.inbox import Inbox

_REPEAT_NS = 10**10


class GpuPoller:
    def __init__(self, inbox: Inbox, run_directory: str, root_pid: int) -> None:
        self.devices_with_context: set[int] = set()
        self.versions: dict[str, str] = {}
        self._inbox, self._run_directory, self._root_pid = inbox, run_directory, root_pid
        self._lock: TextIO | None = None
        self._is_poller = False
        self._last: dict[str, tuple[nvml.Usage, int, int]] = {}  # the reading, and when it was first and last written
        self._in_job: dict[int, bool | None] = {}

    def identify(self, gpus: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Give the job's GPUs their UUIDs as NVML spells them."""
        if driver := nvml.driver_version():
            self.versions = {"driver": driver}
        for gpu in gpus:
            if bare := gpu["uuid"]:
                gpu |= {"uuid": nvml.full_uuid(bare), "total_bytes": gpu["total_bytes"] or nvml.capacity(bare)}
        return gpus

    def sample(self, notable: bool) -> None:
        facts = self._inbox.facts
        if "cuda" not in facts.get("versions", ()) or facts.get("settings", {}).get("CUDA_VISIBLE_DEVICES") == "":
            return
        own = [gpu["uuid"] for gpu in facts.get("gpus", ()) if gpu["device"] in self.devices_with_context]
        if reason := nvml.unavailable():
            if own:
                self._inbox.missing("nvml", reason)
            return
        polls = self._polls()
        for gpu in nvml.gpus():
            if polls or (gpu.uuid in own and (notable or polls is None)):
                self._sample_gpu(gpu, notable and gpu.uuid in own)

    def latest(self) -> list[tuple[Any, ...]]:
        """As in schema.SUMMARY."""
        readings = self._last.copy().items()  # the sampler's thread changes it
        return [
            (uuid, ts_ns, each.total_bytes, each.used_bytes, each.driver_bytes) for uuid, (each, _, ts_ns) in readings
        ]

    def release_lock(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock, self._is_poller = None, False

    def _polls(self) -> bool | None:
        """None on a file system without locks. The kernel releases the lock when its holder ends."""
        if self._is_poller:
            return True
        try:
            seen = zlib.crc32(" ".join(gpu.uuid for gpu in nvml.gpus()).encode())
            path = os.path.join(self._run_directory, f".nvml-{safe_name(os.uname().nodename)}-{seen:08x}.lock")
            self._lock = self._lock or open(path, "a")  # noqa: SIM115
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._is_poller = True
        except (BlockingIOError, PermissionError, FileNotFoundError):
            pass
        except OSError:
            return None
        return self._is_poller

    def _sample_gpu(self, gpu: nvml.Gpu, always: bool) -> None:
        started = self._inbox.now_ns()
        usage = nvml.usage(gpu)
        now = self._inbox.now_ns()
        last_usage, first_ns, last_ns = self._last.get(gpu.uuid, (None, 0, 0))
        if usage != last_usage:
            first_ns = now
        # A new reading may fall inside the driver call that changed it, so it is repeated at doubling intervals.
        elif now - last_ns < min(last_ns - first_ns, _REPEAT_NS) and not always:
            return
        self._last[gpu.uuid] = usage, first_ns, now
        if usage.used_bytes is None:
            self._inbox.missing("gpu_totals", "NVML does not report this GPU's memory")
        if usage.by_pid is None or None in usage.by_pid.values():
            self._inbox.missing("gpu_processes", "NVML does not report memory by process here")
        sample = (now, started, gpu.uuid, gpu.index, usage.total_bytes)
        rows = [(pid, used, self._belongs(pid)) for pid, used in (usage.by_pid or {}).items()]
        for row in [(None, usage.used_bytes, None), *rows]:
            self._inbox.put("gpu_samples", *sample, *row, usage.driver_bytes, gpu.minor_number)

    def _belongs(self, pid: int) -> bool | None:
        if pid not in self._in_job:
            if len(self._in_job) > 10_000:
                self._in_job.clear()
            try:
                lineage = [pid, *(parent.pid for parent in psutil.Process(pid).parents())]
                self._in_job[pid] = self._root_pid in lineage
            except (psutil.Error, ValueError):
                self._in_job[pid] = None
        return self._in_job[pid]
