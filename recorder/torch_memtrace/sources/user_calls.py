"""`step`, `census` and `region`. They cost nothing when recording is off, and are invisible to torch.compile."""

from contextvars import ContextVar

import torch

from torch_memtrace import state
from torch_memtrace.sources.code_names import CodeNames
from torch_memtrace.sources.heap_scan import HeapScan


class _Path(str):
    """The open regions' names. The probe finds it among a context's variables by its type."""

    outer: "_Path | None"


_open: ContextVar[_Path | None] = ContextVar("torch_memtrace.region", default=None)
_is_used = False


def step() -> None:
    if not torch.compiler.is_compiling() and state.recorder is not None:
        state.recorder.counts_optimizer_steps = False
        state.recorder.finish_step()


def census() -> None:
    if not torch.compiler.is_compiling() and state.recorder is not None:
        state.recorder.source(HeapScan).take("asked")


class Region:
    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        if not torch.compiler.is_compiling():
            outer = _open.get()
            if (recorder := state.recorder) is not None:
                with recorder.guard("data_names"):
                    recorder.source(CodeNames).check_label(str(self._name))
            path = _Path(self._name if outer is None else f"{outer}/{self._name}")
            path.outer = outer
            _switch_to(path)

    def __exit__(self, *exception: object) -> None:
        if not torch.compiler.is_compiling() and (path := _open.get()) is not None:
            _switch_to(path.outer)


def adopt_open_region() -> None:
    if _is_used and state.last_probe is not None:
        state.last_probe.notice_region(_Path)


def _switch_to(path: _Path | None) -> None:
    global _is_used
    _is_used = True
    _open.set(path)
    adopt_open_region()
