"""Decides when the probe scans the Python heap for what keeps each block alive, and gives it the roots."""

from __future__ import annotations

import contextvars
import gc
import sys
import time
from types import FrameType, ModuleType

import torch

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.common.introspection import attributes, is_a
from torch_memtrace.common.patching import hide_from_compiler
from torch_memtrace.environment.user_code import OWN_DIRECTORIES, is_user_file
from torch_memtrace.recording import Recording
from torch_memtrace.sources import notebook
from torch_memtrace.sources.code_names import CodeNames

Root = tuple[bytes, object]  # the start of a path, and a frame, a module's dictionary or an exception

_MAX_OBJECTS = 5_000_000
_GRACE_S, _TIME_SHARE = 0.5, 0.005  # the budget for all scans that growth triggers
_SHARE_OF_CPU_TIME, _MIN_S = 0.25, 0.01  # in place of the grace, for a worker that is forked for one small task
_MAX_S = {"growth": 2.0, "exit": 2.0, "oom": 2.0, "asked": 10.0, "peak": 0.2, "variables": 0.1}
_FIRST_OOMS = 3  # that get a scan even if the budget is spent
_TYPES = (torch._C.TensorBase, torch._C.StorageBase, torch.nn.Module, torch.optim.Optimizer, torch._C._FunctionBase)


class HeapScan:
    def __init__(self, recorder: Recording, code_names: CodeNames) -> None:
        self._recorder, self._code_names = recorder, code_names
        self._is_on = recorder.settings.keepers and recorder.mode == "native"
        self._started, self._spent_s = time.monotonic(), 0.0
        self._served = self._ooms = 0
        self._is_taking = False

    def is_wanted(self) -> bool:
        """The probe sets this when the minimum between steps has grown."""
        return self._is_on and self._served != self._recorder.outbox.channel.words[layout.HEAP_SCAN_WANTED]

    def take_if_due(self) -> None:
        # Ranks wait for each other, so pauses taken in turn would add up. At a power of two they coincide.
        steps, ranks = self._recorder.steps, self._recorder.outbox.facts.get("world_size") or 1
        is_together = ranks == 1 or (steps > 0 and steps & (steps - 1) == 0)
        if self.is_wanted() and (is_together or not steps) and self._budget_s(1 if is_together else ranks) > 0:
            wanted = self._recorder.outbox.channel.words[layout.HEAP_SCAN_WANTED]
            if self.take("growth"):
                self._served = wanted

    def take_at_oom(self) -> None:
        """While the failing frames are alive."""
        self._ooms += 1
        if self._ooms <= _FIRST_OOMS or self._budget_s() > 0:
            self.take("variables")
            self.take("oom")

    def take_at_peak(self, reason: str) -> None:
        """The probe limits how often it asks. A short-lived worker is spared the whole scan."""
        if reason == "variables" or _grace_s() == _GRACE_S:
            self.take(reason)

    def take(self, reason: str) -> bool:
        recorder = self._recorder
        if not self._is_on or not recorder.records_allocations or self._is_taking:
            return False
        gets_full_time = reason == "asked" or (reason == "oom" and self._ooms <= _FIRST_OOMS)
        seconds = _MAX_S[reason] if gets_full_time else min(max(self._budget_s(), _grace_s()), _MAX_S[reason])
        started, started_cpu, collects, was_taken = time.monotonic(), time.thread_time(), gc.isenabled(), False
        try:
            self._is_taking = True
            gc.disable()  # or listing the roots could trigger a collection
            with recorder.guard("keepers"), torch._C.DisableTorchFunction():
                known = self._code_names
                names = known.of_running_code() if reason == "variables" else known.of_user(is_fresh=True)
                roots = _running_roots if reason == "variables" else _own_roots if reason == "peak" else _roots
                was_taken = recorder.probe.scan_heap(reason, roots, names, _TYPES, _MAX_OBJECTS, seconds)
        finally:
            if collects:
                gc.enable()
            self._is_taking = False
            if reason != "variables":
                self._spent_s += time.thread_time() - started_cpu if was_taken else time.monotonic() - started
        if not was_taken and reason in ("oom", "exit", "asked"):  # the others have another chance
            recorder.outbox.missing("keepers", "a heap scan was skipped, because another thread stayed inside torch")
        return was_taken

    def _budget_s(self, ranks: int = 1) -> float:
        return _grace_s() + _TIME_SHARE * (time.monotonic() - self._started) - self._spent_s * ranks


def _grace_s() -> float:
    if torch.cuda.is_initialized():  # CUDA's start-up takes longer than a scan, so this is no short-lived worker
        return _GRACE_S
    return min(_GRACE_S, max(_MIN_S, _SHARE_OF_CPU_TIME * time.process_time()))


def _running_roots() -> list[list[Root]]:
    """Only what the running frames can name."""
    return _roots(with_modules=False)[:2]


def _own_roots() -> list[list[Root]]:
    return _roots()[:2]


def _roots(with_modules: bool = True) -> list[list[Root]]:
    """The user's names, and then the libraries'. Within each, those that outlast the others come first."""
    own: list[Root] = [*notebook.namespaces()]
    foreign: list[Root] = []
    frames = _frames()
    wanted = sys.modules if with_modules else {str(frame.f_globals.get("__name__")): None for frame in frames}
    found = [(name, sys.modules.get(name)) for name in list(wanted)]
    modules = [(name, attributes(module)) for name, module in found if is_a(module, ModuleType)]
    for name, names in sorted(modules, key=lambda module: module[0] != "__main__"):
        file = names.get("__file__")
        is_own = name == "__main__" or (type(file) is str and is_user_file(file))
        prefix = "" if name in ("__main__", "__mp_main__") else name
        (own if is_own else foreign).append((prefix.encode(errors="replace"), names))
    known = {id(names) for _, names in modules}
    libraries_frames: list[Root] = []
    for frame in frames:
        is_own = is_user_file(frame.f_code.co_filename)
        if is_own and id(frame.f_globals) not in known:  # exec or runpy gave it globals of its own
            known.add(id(frame.f_globals))
            own.append((b"", frame.f_globals))
        (own if is_own else libraries_frames).append((b"", frame))
    own.append((b"<context>", {variable.name: value for variable, value in contextvars.copy_context().items()}))
    for handled in sys._current_exceptions().values():
        if (exception := handled[1] if type(handled) is tuple else handled) is not None:  # a tuple before Python 3.12
            entry = vars(BaseException)["__traceback__"].__get__(exception)
            is_own = entry is not None and is_user_file(entry.tb_frame.f_code.co_filename)  # the frame that handles it
            (own if is_own else libraries_frames).append((b"", exception))
    return [own, libraries_frames, foreign]


def _frames() -> list[FrameType]:
    """Of every thread, the outermost first. None of our own is left in a variable, where it would make a cycle."""
    frames = []
    for frame in list[FrameType | None](sys._current_frames().values()):
        while frame is not None:
            if not frame.f_code.co_filename.startswith(OWN_DIRECTORIES):
                frames.append(frame)
            frame = frame.f_back
    return frames[::-1]


for _function in (_roots, _own_roots, _running_roots, HeapScan.take, HeapScan.take_at_oom, HeapScan.take_at_peak):
    hide_from_compiler(_function)
