"""Whether a process that a trace names still runs on this system."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_POLL_SECONDS = 0.01


@dataclass
class WaitBudget:
    """Time to wait, shared by all the processes that one command reads."""

    seconds: float = 5.0

    def wait_while(self, condition: Callable[[], object]) -> None:
        while self.seconds > 0 and condition():
            began = time.monotonic()
            time.sleep(_POLL_SECONDS)
            self.seconds -= time.monotonic() - began


def still_runs(pid: object, identity: dict[str, Any]) -> bool | None:
    """`identity` has the keys of the fact `liveness`. None where this system cannot tell."""
    if type(pid) is not int or not 0 < pid < 2**31:
        return None
    if (identity.get("boot_id"), identity.get("pid_namespace")) != _this_system():
        return None
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None if _hidden(pid) else False
    except OSError:
        return None
    state, start_ticks = status[0], status[19].decode()
    return state not in (b"Z", b"X") and start_ticks == str(identity.get("start_ticks"))


def _hidden(pid: int) -> bool:
    """/proc can be mounted so that it hides other users' processes."""
    try:
        return os.getpgid(pid) >= 0
    except OSError as error:
        return not isinstance(error, ProcessLookupError)


@functools.cache
def _this_system() -> tuple[str, str] | None:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.readlink("/proc/self/ns/pid")
    except OSError:
        return None
