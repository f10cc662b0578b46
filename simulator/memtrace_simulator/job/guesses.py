"""Reports each line whose sizes or branches depend on a value that was not computed."""

import dis
import functools
import os
import sys
from types import CodeType, FrameType

import torch

from memtrace_simulator import protocol
from torch_memtrace.environment.user_code import OWN_DIRECTORIES, calling_line

_NOT_LIBRARIES = (os.path.dirname(torch.__file__) + os.sep, *OWN_DIRECTORIES, "<")
_PRINTING = os.path.join(os.path.dirname(torch.__file__), "_tensor_str.py")
_MAKE_INTEGERS = {"int", "ceil", "floor", "trunc"}  # `round` mostly shortens a number for a log
_END_OF_EXPRESSION = ("STORE_", "POP_", "RETURN_", "YIELD_")
_largest: dict[tuple[str | None, int | None, str, str], float] = {}


def report(op: bytes, read: bytes, times_larger: float) -> None:
    """The observer calls this from inside the op. `read` is "size", "branch" or "float"."""
    frame = sys._getframe().f_back
    while frame and frame.f_code.co_filename.startswith(_NOT_LIBRARIES):
        if frame.f_code.co_filename == _PRINTING:
            return
        frame = frame.f_back
    decides = _use_of_float(frame) if read == b"float" else read.decode()
    if decides is None:
        return
    if frame and op == b"aten::item" and _is_only_a_statistic(frame.f_code, frame.f_lasti):
        times_larger = 0
    file, line = calling_line()
    key = file, line, op.decode(), decides
    if times_larger <= _largest.get(key, -1):
        return
    _largest[key] = times_larger
    library = {}
    if frame and (frame.f_code.co_filename, frame.f_lineno) != (file, line):
        library = {"library_file": frame.f_code.co_filename, "library_line": frame.f_lineno}
    guess = {"file": file, "line": line, "op": op.decode(), "decides": decides, "times_larger": times_larger or None}
    protocol.report("guess", **guess, **library)


def _use_of_float(frame: FrameType | None) -> str | None:
    """What the expression that reads it decides, if anything. Most only log it."""
    if frame is None:
        return None
    before, after = _expression_around(frame.f_code, frame.f_lasti)
    names = {each.argval for each in before if each.opcode in dis.hasname}
    if names & _MAKE_INTEGERS:
        return "size"
    return "branch" if any(each.opname == "COMPARE_OP" for each in after) else None


def _is_only_a_statistic(code: CodeType, offset: int) -> bool:
    """A count that is added to a total, divided or formatted, as for an accuracy, is no tensor's size."""
    _, after = _expression_around(code, offset)
    operations = [each.argrepr if each.opname == "BINARY_OP" else each.opname for each in after]
    return any(each in ("+=", "/", "INPLACE_ADD", "BINARY_TRUE_DIVIDE") or "FORMAT" in each for each in operations)


@functools.lru_cache(maxsize=1024)
def _expression_around(code: CodeType, offset: int) -> tuple[list[dis.Instruction], list[dis.Instruction]]:
    """The instructions of the running expression: those up to `offset`, and the rest with the one that ends it."""
    before: list[dis.Instruction] = []
    after: list[dis.Instruction] = []
    for instruction in dis.get_instructions(code):
        ends = instruction.opname.startswith(_END_OF_EXPRESSION)
        if instruction.offset <= offset:
            before = [] if ends else [*before, instruction]
        elif after or instruction.opname != "CALL":  # Python 3.11 may make a call from the instruction before it
            after.append(instruction)
            if ends:
                break
    return before, after
