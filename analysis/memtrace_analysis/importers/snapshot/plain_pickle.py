"""Load a pickle of plain data from an untrusted file.

Refusing globals stops code from running, but not a few bytes from exhausting the memory: a memo index sizes
an array, a deep tuple overflows the C stack when it is hashed, and one byte makes a whole container. So the
opcodes are screened first, and only those that a snapshot needs get through.
"""

from __future__ import annotations

import io
import pickle
import re
from typing import Any, NoReturn

from memtrace_analysis.importers.limits import Refusal, too_large

_BYTES_PER_CONTAINER = 4  # the densest real content, a frame, has 16
_NAMES_A_GLOBAL = frozenset(b"c\x93i\x82\x83\x84PQ")
_CUT = "ends too early. It was probably cut short: download or copy it again."


def _counted(opcode: bytes, longest: int) -> bytes:
    """The pattern of an opcode followed by a length byte and that many bytes."""
    return opcode + b"(?:" + b"|".join(rb"\x%02x.{%d}" % (n, n) for n in range(longest + 1)) + b")"


_INTEGER = rb"(?:K.|M..|J....|" + _counted(rb"\x8a", 9) + rb")"
# The only tuples are pool ids. A new frame of the pickle can begin between any two opcodes.
_PAIR = (_INTEGER + rb"(?:\x95.{8})?") * 2 + rb"\x86"
# Memo reads, memo writes with a small index, scalars, and the opcodes that fill lists and dictionaries.
_HARMLESS = re.compile(
    rb"(?:h.|j....|[\x94(uesaN\x88\x89)]|q.|r..[\x00-\x0f]\x00|G.{8}|\x95.{8}|\x80[\x02-\x05]|"
    + b"|".join([_PAIR, _INTEGER, _counted(rb"\x8c", 255)])
    + rb"){0,2000}",
    re.DOTALL,
)


def is_pickle(head: bytes) -> bool:
    return re.match(rb"\x80[\x02-\x05]", head) is not None


def load(data: bytes) -> Any:
    _screen(data)
    try:
        return _NoGlobals(io.BytesIO(data)).load()
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, AttributeError, IndexError, OverflowError):
        raise Refusal("is a damaged pickle. Download or copy it again.") from None


class _NoGlobals(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise _global_refusal()


def _global_refusal() -> Refusal:
    return Refusal(
        "is a pickle that names a Python global, so loading it could run code, and it was not loaded. "
        "A snapshot from torch.cuda.memory._dump_snapshot holds only plain data."
    )


def _screen(data: bytes) -> None:
    position = containers = 0
    skip = _HARMLESS.match
    while True:
        start, position = position, skip(data, position).end()  # type: ignore[union-attr]  # it can match nothing
        if position >= len(data):
            raise Refusal(_CUT)
        opcode = data[position]
        if opcode in b"}]":
            position += 1
            containers += 1
            if containers > 1000 + position // _BYTES_PER_CONTAINER:
                raise too_large(f"has more than one list or dictionary for every {_BYTES_PER_CONTAINER} bytes")
        elif opcode == pickle.STOP[0]:
            return
        elif position == start:
            position = _skip_rare(data, position)


def _skip_rare(data: bytes, position: int) -> int:
    opcode = data[position : position + 1]
    argument = int.from_bytes(data[position + 1 : position + 5], "little")
    if opcode == pickle.BINUNICODE:
        return position + 5 + argument
    if opcode == pickle.LONG_BINPUT:
        if argument > position:
            raise too_large("needs a pickle memo table larger than the file")
        return position + 5
    if opcode[0] in _NAMES_A_GLOBAL:
        raise _global_refusal()
    if pickle.STOP not in data[-1:] or len(data) - position < 2:
        raise Refusal(_CUT)
    raise Refusal(
        f"holds a kind of value that no snapshot has (pickle opcode {opcode.hex()} at byte {position}). "
        "Write it with torch.cuda.memory._dump_snapshot."
    )
