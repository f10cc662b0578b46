"""Finds what the job's own code calls an object, without running any of that code."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Collection, Iterator
from types import FrameType, FunctionType, GetSetDescriptorType, ModuleType
from typing import Any

from torch_memtrace.common.introspection import attributes, is_a
from torch_memtrace.environment.user_code import OWN_DIRECTORIES, is_user_file
from torch_memtrace.probe.interface import Probe

_Named = tuple[str, Any]
_DEPTH = 3  # as far as trainer.models[0]
_MAX_ITEMS, _MAX_LOOKED_AT = 64, 20_000


def name_of(probe: Probe, addresses: Collection[int]) -> str | None:
    """The shortest way to one of some objects, such as `teacher` or `models[1]`.

    Outer frames come first, since a function calls whatever it is given by the same name.
    """
    frames = _frames()
    for is_own in (True, False):
        level = [named for frame in frames if _is_own(frame) == is_own for named in _variables(probe, frame)]
        for _ in range(_DEPTH):
            for name, value in level:
                if id(value) in addresses and name != "self":
                    return name.removeprefix("self.")
            level = list(itertools.islice((part for named in level for part in _parts(*named)), _MAX_LOOKED_AT))
    return None


def _is_own(frame: FrameType) -> bool:
    return is_user_file(frame.f_code.co_filename)


def _frames() -> list[FrameType]:
    """Outermost first, up to the call of a module. None of our own is kept, since that would make a cycle."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_name == "_wrapped_call_impl":
            frames.clear()
        elif not frame.f_code.co_filename.startswith(OWN_DIRECTORIES):
            frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def _variables(probe: Probe, frame: FrameType) -> Iterator[_Named]:
    found = [*(list(frame.f_globals.items()) if _is_own(frame) else ()), *probe.locals_of(frame)]
    return ((name, value) for name, value in found if type(name) is str and not name.startswith("_"))


def _parts(name: str, value: object) -> Iterator[_Named]:
    """A dictionary's keys are data, and make no name."""
    if type(value) is list or type(value) is tuple:
        yield from ((f"{name}[{index}]", item) for index, item in enumerate(value[:_MAX_ITEMS]))
    elif _has_plain_attributes(value):
        own = attributes(value)
        children = own["_modules"] if type(own.get("_modules")) is dict else {}
        for key, item in [*list(own.items()), *list(children.items())]:
            if type(key) is str and not key.startswith("_"):
                yield f"{name}.{key}", item


def _has_plain_attributes(value: object) -> bool:
    if is_a(value, type, ModuleType, FunctionType):
        return False
    holder = next((vars(base)["__dict__"] for base in type.mro(type(value)) if "__dict__" in vars(base)), None)
    return type(holder) is GetSetDescriptorType
