"""Reports each line whose sizes or branches depend on a value that was not computed."""

import os
import sys
from types import FrameType

import torch

from memtrace_simulator import protocol
from memtrace_simulator.job import bytecode
from torch_memtrace.environment.user_code import OWN_DIRECTORIES, calling_line

_TORCH = os.path.dirname(torch.__file__) + os.sep
_RETURN_TRUTH_VALUES = (b"aten::is_nonzero", b"aten::item", b"aten::equal", b"aten::allclose")
_largest: dict[tuple[str | None, int | None, str, str], float] = {}


def notice(op: bytes, read: bytes, times_larger: float) -> int:
    """The observer calls this from inside the op: see `report_guess` in values/reads.h."""
    caller = frame = sys._getframe().f_back
    while frame and frame.f_code.co_filename.startswith((_TORCH, *OWN_DIRECTORIES)):
        if frame.f_code.co_filename == _TORCH + "_tensor_str.py":  # the job is printing a tensor
            return -1
        frame = frame.f_back
    use = frame and bytecode.use_at(frame.f_code, frame.f_lasti)
    if read != b"float":
        is_statistic = op == b"aten::item" and use and use.is_statistic
        _report(op.decode(), read.decode(), 0 if is_statistic else round(times_larger, 2), frame)
    elif use and (use.becomes_integer or use.is_compared):  # most floats are only logged
        _report(op.decode(), "size" if use.becomes_integer else "branch", 0, frame)
    if caller is None or read != b"branch" or op not in _RETURN_TRUTH_VALUES:
        return -1
    passes_check = bytecode.use_at(caller.f_code, caller.f_lasti).passes_check
    return -1 if passes_check is None else passes_check


def _report(op: str, decides: str, times_larger: float, frame: FrameType | None) -> None:
    file, line = calling_line()
    if times_larger <= _largest.get((file, line, op, decides), -1):
        return
    _largest[file, line, op, decides] = times_larger
    library = {}
    if frame and (frame.f_code.co_filename, frame.f_lineno) != (file, line):
        library = {"library_file": frame.f_code.co_filename, "library_line": frame.f_lineno}
    protocol.report("guess", file=file, line=line, op=op, decides=decides, times_larger=times_larger or None, **library)
