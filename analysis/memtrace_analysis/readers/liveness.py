"""Whether a process that a trace names still runs on this system."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch_memtrace.environment import liveness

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
    here = liveness.of(pid)
    if here is None or any(here[key] != identity.get(key) for key in ("boot_id", "pid_namespace")):
        return None
    if here["start_ticks"] is None and _is_hidden(pid):
        return None
    return here["start_ticks"] is not None and here["start_ticks"] == identity.get("start_ticks")


def _is_hidden(pid: int) -> bool:
    """/proc can be mounted so that it hides other users' processes."""
    try:
        os.getpgid(pid)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return not os.access(f"/proc/{pid}/stat", os.R_OK)
