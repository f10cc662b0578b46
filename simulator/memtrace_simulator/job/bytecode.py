"""What a frame is about to do with the value that its current instruction reads from the GPU."""

import dis
import functools
import itertools
import re
from types import CodeType
from typing import NamedTuple

_MAKE_INTEGERS = {"int", "ceil", "floor", "trunc"}  # `round` mostly shortens a number for a log
_ENDS_EXPRESSION = ("STORE_", "POP_", "RETURN_", "YIELD_")
_STATISTICS = re.compile(r"\+=|/|INPLACE_ADD|BINARY_TRUE_DIVIDE|FORMAT_\w+")
_BRANCH = re.compile(r"POP_JUMP_\w*IF_(TRUE|FALSE)")


class Use(NamedTuple):
    becomes_integer: bool
    is_compared: bool
    is_statistic: bool  # added to a total, divided or formatted, as for an accuracy
    passes_check: bool | None  # the truth value with which an `assert`, or an `if` that raises, does not


@functools.lru_cache(maxsize=1024)
def use_at(code: CodeType, offset: int) -> Use:
    instructions = [each for each in dis.get_instructions(code) if each.opname not in ("EXTENDED_ARG", "NOT_TAKEN")]
    current = sum(each.offset <= offset for each in instructions) - 1
    current += instructions[current].opname == "PRECALL"  # Python 3.11 may make the call from there
    before = itertools.takewhile(_continues_expression, reversed(instructions[:current]))
    after = list(itertools.takewhile(_continues_expression, instructions[current + 1 :]))
    return Use(
        any(each.opcode in dis.hasname and each.argval in _MAKE_INTEGERS for each in before),
        any(each.opname == "COMPARE_OP" for each in after),
        any(_STATISTICS.fullmatch(each.argrepr if each.opname == "BINARY_OP" else each.opname) for each in after),
        _passes_check(instructions, current),
    )


def _continues_expression(instruction: dis.Instruction) -> bool:
    return not instruction.opname.startswith(_ENDS_EXPRESSION)


def _passes_check(instructions: list[dis.Instruction], current: int) -> bool | None:
    rest = instructions[current + instructions[current].opname.startswith("CALL") :]
    jump, *following = itertools.dropwhile(lambda each: each.opname == "TO_BOOL", rest)
    if not (branch := _BRANCH.fullmatch(jump.opname)):
        return None
    jump_raises = _raises([each for each in instructions if each.offset >= jump.argval])
    return None if jump_raises == _raises(following) else (branch[1] == "TRUE") != jump_raises


def _raises(instructions: list[dis.Instruction]) -> bool:
    """Whether they raise before they can go anywhere else."""
    leaving = (each.opname for each in instructions if re.search("JUMP|FOR_ITER|RETURN|YIELD|RAISE", each.opname))
    return next(leaving, None) == "RAISE_VARARGS"
