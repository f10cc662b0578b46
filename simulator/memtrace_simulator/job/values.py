"""Loads the observer that computes integers and booleans, and guesses what it cannot compute."""

import ctypes

import torch

from memtrace_simulator import values
from memtrace_simulator.job import guesses, triton_writes
from torch_memtrace.common.patching import hide_from_compiler

_notice = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_double)(guesses.notice)


def install() -> None:
    observer = ctypes.CDLL(str(values.library()))
    hide_from_compiler(guesses.notice)
    observer.install(_notice)

    def forget(tensor: torch.Tensor) -> None:
        observer.forget_tensor(ctypes.c_void_p(tensor._cdata), ctypes.c_bool(torch.cuda.is_current_stream_capturing()))

    triton_writes.install(forget)
