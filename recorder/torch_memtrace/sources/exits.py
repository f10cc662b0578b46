"""How a process ended. No signal handler is installed, so only the writer can record a kill."""

import atexit
import inspect
import os
import posix
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from torch_memtrace import state
from torch_memtrace.common.guarding import ignoring
from torch_memtrace.common.patching import Function, around_os
from torch_memtrace.environment.user_code import is_user_file
from torch_memtrace.sources import exit_status

_MESSAGE_END = 600  # characters


def install(finish: Callable[[BaseException | None], None], print_closing_lines: Callable[[], None]) -> None:
    atexit.register(lambda: finish(_unhandled_exception()))
    with ignoring(RuntimeError):  # the interpreter is ending already
        threading._register_atexit(_notice_exception)  # type: ignore[attr-defined]

    # The writer sees these endings too, but an older kernel does not tell it the status.
    @around_os("_exit")
    def exit_at_once(original: Function, status: Any) -> None:
        if isinstance(status, int):
            exit_status.write_now(status)
            if state.recorder is not None:
                _announce(True, exit=describe(None), **({"exit_status": status & 0xFF} if status & 0xFF else {}))
                print_closing_lines()
        original(status)

    def replace_program(original: Function, *args: Any, **kwargs: Any) -> None:
        try:
            _announce(False, exit=describe(None))
            original(*args, **kwargs)
        finally:  # it failed
            _announce(False, exit=None)

    takes_descriptors = os.execve in os.supports_fd
    for name in ("execv", "execve"):
        around_os(name)(replace_program)
    if takes_descriptors:
        os.supports_fd.add(posix.execve)


def _announce(is_certain: bool, **facts: Any) -> None:
    if recorder := state.recorder:
        with recorder.guard("exit"):
            recorder.announce_exit(is_certain, **facts)


def _unhandled_exception() -> BaseException | None:
    """pytest, IPython and a prompt also leave their last exception in `sys`. Only one that unwound all was the end."""
    entry = getattr(sys, "last_traceback", None)
    if entry is None or hasattr(sys, "ps1") or sys.flags.inspect:
        return None
    is_resumable = entry.tb_frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE)  # so it has no caller
    return None if entry.tb_frame.f_back or is_resumable else getattr(sys, "last_value", None)


def _notice_exception() -> None:
    """Python waits for the job's other threads before it exits, and the process may be killed meanwhile."""
    if state.recorder is not None and (exception := _unhandled_exception()) is not None:
        state.recorder.outbox.set_facts(exit=describe(exception))


def describe(exception: BaseException | None) -> dict[str, Any]:
    if isinstance(exception, SystemExit):
        # mp.spawn turns a rank's exception into sys.exit(1).
        exception = (exception.__context__ or exception) if exception.code else None
    if exception is None:
        return {"state": "clean"}
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(exception.__traceback__)]
    file, line = next((place for place in reversed(places) if is_user_file(place[0])), (None, None))
    message = None
    with ignoring(Exception):
        message = str(exception)
        if len(message) > 2 * _MESSAGE_END:  # an error passed on from a worker has its cause last
            message = f"{message[:_MESSAGE_END]} ... {message[-_MESSAGE_END:]}"
    return {"state": "exception", "type": type(exception).__name__, "message": message, "file": file, "line": line}
