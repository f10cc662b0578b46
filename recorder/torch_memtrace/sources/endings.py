"""How a process ended. No signal handler is installed, so one that is killed says nothing."""

from __future__ import annotations

import sys
import traceback
from typing import TYPE_CHECKING, Any

from torch_memtrace.user_code import is_user_file

if TYPE_CHECKING:
    from torch_memtrace.recorder import Recorder

_MESSAGE_END = 600  # characters


def unhandled_exception() -> BaseException | None:
    """At a prompt or in a notebook, the last exception is not the program's end."""
    if hasattr(sys, "ps1") or sys.flags.inspect or "pytest" in sys.modules:
        return None
    return getattr(sys, "last_value", None)


def notice_exception(recorder: Recorder) -> None:
    """Python waits for the job's other threads before it exits, and the process may be killed meanwhile."""
    if (exception := unhandled_exception()) is not None and not recorder.outbox.facts.get("exit"):
        recorder.outbox.set_facts(exit=describe(exception))


def describe(exception: BaseException | None) -> dict[str, Any]:
    if isinstance(exception, SystemExit):
        # mp.spawn turns a rank's exception into sys.exit(1).
        exception = (exception.__context__ or exception) if exception.code else None
    if exception is None:
        return {"state": "clean"}
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(exception.__traceback__)]
    file, line = next((place for place in reversed(places) if is_user_file(place[0])), (None, None))
    try:
        message = str(exception)
        if len(message) > 2 * _MESSAGE_END:  # an error passed on from a worker has its cause last
            message = f"{message[:_MESSAGE_END]} ... {message[-_MESSAGE_END:]}"
    except Exception:
        message = None
    return {"state": "exception", "type": type(exception).__name__, "message": message, "file": file, "line": line}
