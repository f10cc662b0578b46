"""Key presses, read without waiting for Enter."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import termios
import time
import tty
from collections.abc import Callable, Iterator

_KEY = re.compile(r"\x1b[\[O][0-9;]*.|.", re.DOTALL)
_NAMES = {"\x1b[A": "up", "\x1bOA": "up", "k": "up", "\x1b[B": "down", "\x1bOB": "down", "j": "down"}

ReadKeys = Callable[[float], list[str]]  # waits for at most that many seconds


def no_keys(seconds: float) -> list[str]:
    time.sleep(seconds)
    return []


@contextlib.contextmanager
def keyboard() -> Iterator[ReadKeys]:
    """Of standard input, if that is a terminal. Its settings are restored after SIGTERM too."""
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as restore:
        restore.callback(signal.signal, signal.SIGTERM, handler)
        if os.isatty(0):
            restore.callback(termios.tcsetattr, 0, termios.TCSAFLUSH, termios.tcgetattr(0))
            tty.setcbreak(0)
        yield _read_keys if os.isatty(0) else no_keys


def _read_keys(seconds: float) -> list[str]:
    if not select.select([0], [], [], seconds)[0]:
        return []
    typed = os.read(0, 1024).decode(errors="replace") or "q"  # nothing is read once the terminal has gone
    return [_NAMES.get(key, key) for key in _KEY.findall(typed)]
