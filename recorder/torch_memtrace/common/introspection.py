"""Reads the job's objects without running its code, so that no mode, subclass or tracer can tell."""

import inspect
from types import MemberDescriptorType
from typing import Any

import torch

_BASE = vars(torch._C.TensorBase)


def attributes(thing: object) -> dict[str, Any]:
    found: dict[str, Any] = object.__getattribute__(thing, "__dict__")
    return found


def stored(thing: object, name: str) -> Any:
    """The value in the object's dictionary or slot, or None. No property or `__getattr__` runs."""
    value = inspect.getattr_static(thing, name, None)
    if type(value) is not MemberDescriptorType:
        return value
    try:
        return value.__get__(thing)
    except AttributeError:
        return None


def is_a(thing: object, *kinds: type) -> bool:
    """`isinstance` asks a proxy for its `__class__`."""
    for kind in kinds:  # noqa: SIM110  # a generator costs five times as much
        if type.__subclasscheck__(kind, type(thing)):
            return True
    return False


def field(tensor: object, name: str) -> Any:
    """Something that torch keeps beside a tensor's data, such as `grad`. Never a size: those can be traced."""
    with torch._C.DisableTorchFunction():
        return _BASE[name].__get__(tensor)
