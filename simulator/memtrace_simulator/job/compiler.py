"""Reports the choice of Inductor's that depends on timing and changes memory: whether to pad a matrix product."""

import atexit
import sys
from typing import Any

import torch

from memtrace_simulator import protocol
from torch_memtrace.common.patching import Function, around
from torch_memtrace.environment.user_code import calling_line

_place: tuple[str | None, int | None] = (None, None)
_is_reported = False


def install() -> None:
    @around(torch, "compile")
    def compile_here(original: Function, *args: Any, **kwargs: Any) -> Any:
        global _place
        _place = calling_line()
        return original(*args, **kwargs)

    atexit.register(report_guess)


def report_guess() -> None:
    global _is_reported
    utilities = sys.modules.get("torch._dynamo.utils")
    if not _is_reported and utilities and utilities.counters.get("inductor", {}).get("pad_mm_bench"):
        _is_reported = True
        file, line = _place
        protocol.report("guess", file=file, line=line, op="Inductor's padding", decides="size", times_larger=None)
