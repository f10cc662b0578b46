"""DataLoaders' settings, and their workers, which record nothing themselves: their parent's writer samples them."""

from __future__ import annotations

import time
from types import ModuleType
from typing import Any

from torch.utils.data import dataloader, get_worker_info

from torch_memtrace import state
from torch_memtrace.common.patching import Function, around
from torch_memtrace.environment.process_memory import anonymous_bytes, detailed_bytes, resident_bytes
from torch_memtrace.environment.user_code import calling_line
from torch_memtrace.recording import Recording

_TIME_SHARE, _GRACE_S = 0.01, 0.25  # of each loader's lifetime, plus a budget for the whole job
_SECONDS_PER_BYTE = 0.02 / (1 << 30)  # that the kernel takes to walk a process's pages


def is_in_worker() -> bool:
    return get_worker_info() is not None


class Loaders:
    def __init__(self, recorder: Recording) -> None:
        self._recorder, self._outbox = recorder, recorder.outbox
        self._workers: list[int] = []
        self._started, self._grace_s = 0.0, _GRACE_S

    def add_worker(self, pid: int, forked: bool) -> None:
        self._workers.append(pid)
        self._started = time.monotonic()
        self._outbox.tell("loader_worker", pid)
        if forked:  # it starts with no pages of its own, and may have copied its dataset by the first sample
            self._put(self._outbox.now_ns(), pid, (None, None, 0, None))
            self._outbox.put("forked_workers", self._outbox.now_ns(), pid, anonymous_bytes())

    def sample_workers_before_exit(self) -> None:
        """They use the most memory at their end. The job waits for this sample, so it is taken only if it is quick."""
        sizes = {pid: size for pid in self._workers if (size := resident_bytes(pid))}
        self._workers = list(sizes)
        started, ts_ns = time.monotonic(), self._outbox.now_ns()
        if _SECONDS_PER_BYTE * sum(sizes.values()) < self._grace_s + _TIME_SHARE * (started - self._started):
            for pid in sizes:
                if memory := detailed_bytes(pid):
                    self._put(ts_ns, pid, memory)
            self._started = time.monotonic()
            self._grace_s = max(self._grace_s - (self._started - started), 0)

    def _put(self, ts_ns: int, pid: int, memory: tuple[int | None, ...]) -> None:
        self._outbox.put("host_samples", ts_ns, self._recorder.steps, pid, "loader_worker", *memory, *[None] * 5)


def install() -> None:
    @around(dataloader._MultiProcessingDataLoaderIter, "__init__")
    def start_loader(original: Function, iterator: Any, loader: Any) -> None:
        if recorder := state.recorder:
            with recorder.guard("loaders"):
                file, line = calling_line()
                options = {name: getattr(loader, name) for name in ("prefetch_factor", "pin_memory")}
                recorder.outbox.list_fact(
                    "loaders", {"workers": loader.num_workers, **options, "file": file, "line": line}
                )
        original(iterator, loader)

    @around(dataloader._MultiProcessingDataLoaderIter, "_shutdown_workers")
    def end_loader(original: Function, iterator: Any, shared: ModuleType = state) -> None:
        """It is also called while the interpreter ends, when this module's globals may be gone."""
        if (recorder := getattr(shared, "recorder", None)) and not getattr(iterator, "_shutdown", True):
            with recorder.guard("loaders"):
                recorder.source(Loaders).sample_workers_before_exit()
        original(iterator)
