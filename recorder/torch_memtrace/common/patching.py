"""Wraps a function of torch for the life of the process."""

import functools
import os
import posix
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def around(owner: object, name: str) -> Callable[[Function], None]:
    """Decorate `def wrapper(original, *args, **kwargs)` to have it called in place of `owner.name`."""

    def install(wrapper: Function) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, patched)

    return install


def around_os(name: str) -> Callable[[Function], None]:
    """As `around`, for a function that `os` takes from `posix`. One that gevent has replaced in `os` stays."""

    def install(wrapper: Function) -> None:
        is_shared = getattr(os, name) is getattr(posix, name)
        around(posix, name)(wrapper)
        if is_shared:
            setattr(os, name, getattr(posix, name))

    return install


def hide_from_compiler(function: Function) -> None:
    """Keep torch.compile from compiling `function`, or what it calls, when it runs between two graphs."""
    import torch

    evaluation = torch._C._dynamo.eval_frame
    if hasattr(evaluation, "set_code_exec_strategy"):
        skip = evaluation._FrameAction.SKIP
        evaluation.set_code_exec_strategy(function.__code__, evaluation._FrameExecStrategy(skip, skip))
