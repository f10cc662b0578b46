"""What a launcher such as torchrun does: it names the launch for its workers, and has the last word."""

import atexit
import contextlib
import json
import os
import signal
import sys
import threading

from torch_memtrace import launch, settings
from torch_memtrace.messages import say, say_where
from torch_memtrace.sources.cgroup import Cgroup
from torch_memtrace.threads import start_thread

_PATIENCE_S = 3


def _first_failure() -> dict[str, int]:
    """From torchrun's ChildFailedError. Its times are whole seconds, so the ranks that it ended itself come last."""
    failures = getattr(getattr(sys, "last_value", None), "failures", None)
    if not isinstance(failures, dict) or not failures:
        return {}
    rank = min(failures, key=lambda rank: (failures[rank].exitcode == -signal.SIGTERM, failures[rank].timestamp))
    return {"failed_rank": rank, "exit_code": failures[rank].exitcode}


def watch() -> None:
    chosen = settings.read()
    for problem in chosen.problems:
        say(problem)
    begun = launch.begin(chosen.directory, chosen.label)
    cgroup = Cgroup.find()
    kills_before = cgroup.oom_kills()

    def conclude() -> None:
        if not os.path.isdir(begun.directory):
            return
        # A killed worker cannot say so, and its peers are ended before they next look.
        kills = cgroup.oom_kills()
        new_kills = kills - kills_before if kills is not None and kills_before is not None else None
        if (failure := _first_failure()) or new_kills:
            note = {"host": os.uname().nodename, "ts_ns": begun.now_ns(), "oom_kills": new_kills, **failure}
            with contextlib.suppress(OSError), open(os.path.join(begun.directory, "launcher.json"), "w") as file:
                json.dump(note, file)
        say_where(begun.directory)

    # On a thread, so that a stalled file system cannot hold up the exit. From Python 3.12 no thread can
    # be started that late.
    exiting = threading.Event()

    def wait_and_conclude() -> None:
        exiting.wait()
        conclude()

    thread = start_thread("launcher", wait_and_conclude)

    @atexit.register
    def at_exit() -> None:
        if begun.is_ours:
            exiting.set()
            thread.join(_PATIENCE_S)
