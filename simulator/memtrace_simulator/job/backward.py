"""Makes the peak the same in every run, by letting autograd's device threads finish before backward returns.

Such a thread wakes its caller first, and then drops what the pass kept alive. With few cores, that can come much later.
"""

import contextlib
import functools
import time
from pathlib import Path
from typing import Any

import torch

from torch_memtrace.common.patching import hide_from_compiler

_LONGEST_WAIT_S = 0.2  # they stay busy if another thread runs a backward pass too
_PAUSE_S = 0.0001


def install() -> None:
    original = vars(torch.autograd)["_engine_run_backward"]

    @functools.wraps(original)
    def run_backward(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if torch._C._current_graph_task_id() == -1:  # not a pass inside a pass
            _wait_for_device_threads()
        return result

    hide_from_compiler(run_backward)
    vars(torch.autograd)["_engine_run_backward"] = run_backward


def _wait_for_device_threads() -> None:
    """One that waits for the GIL sleeps too, so they must be seen asleep twice, with the GIL released in between."""
    threads = [task for task in Path("/proc/self/task").iterdir() if b"(pt_autograd" in _status(task)]
    deadline, times_asleep = time.monotonic() + _LONGEST_WAIT_S, 0
    while threads and times_asleep < 2 and time.monotonic() < deadline:
        time.sleep(_PAUSE_S)
        times_asleep = times_asleep + 1 if all(b") S " in _status(task) for task in threads) else 0


def _status(task: Path) -> bytes:
    with contextlib.suppress(OSError):  # the thread has ended
        return (task / "stat").read_bytes()
    return b""
