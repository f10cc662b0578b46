"""Separates the recorder's own errors, which never reach the job, from the job's exceptions, which always must.

Python runs a signal handler inside whatever code it interrupts, so a job's timeout can surface in a hook.
"""

import dis
import signal
from collections.abc import Callable
from types import FrameType, TracebackType

_RAISES = (dis.opmap["RAISE_VARARGS"], dis.opmap["RERAISE"])


def belongs_to_job(error: BaseException) -> bool:
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        if _is_signal_handler(entry.tb_next.tb_frame, entry.tb_frame):
            return True
        entry = entry.tb_next
    return entry is not None and _was_sent_by_another_thread(error, entry)


def _is_signal_handler(frame: FrameType, interrupted: FrameType) -> bool:
    """A handler is given the frame that it interrupts. One that has deleted its arguments is known by its code."""
    for value in frame.f_locals.values():
        if value is interrupted or (type(value) is tuple and any(item is interrupted for item in value)):
            return True
    for handler in map(signal.getsignal, signal.valid_signals()):
        functions = (handler, getattr(handler, "func", None), getattr(type(handler), "__call__", None))  # noqa: B004
        if any(getattr(function, "__code__", None) is frame.f_code for function in functions):
            return True
    return False


def _was_sent_by_another_thread(error: BaseException, entry: TracebackType) -> bool:
    """PyThreadState_SetAsyncExc takes a class, so the exception has no message, and no statement raised it."""
    is_bare = not error.args and not isinstance(error, (MemoryError, StopIteration))
    return is_bare and entry.tb_frame.f_code.co_code[entry.tb_lasti] not in _RAISES


class Catching:
    """Passes the recorder's own exceptions of the given kinds to `handle`, and suppresses them.

    Not a generator: from Python 3.12 an exception thrown into one makes a cycle, which would keep the job's frames.
    """

    def __init__(self, kinds: tuple[type[Exception], ...], handle: Callable[[Exception], object] | None) -> None:
        self._kinds, self._handle = kinds, handle

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        # Near the recursion limit, belongs_to_job would itself fail.
        if not isinstance(error, self._kinds) or (kind is not RecursionError and belongs_to_job(error)):
            return False
        if self._handle is not None:
            self._handle(error)
        return True


def ignoring(*kinds: type[Exception]) -> Catching:
    """`contextlib.suppress` for code that runs in the job. A TimeoutError is an OSError."""
    return Catching(kinds, None)
