"""What a launcher such as torchrun does: it names the launch for its workers, and prints the closing lines."""

import atexit
import json
import os
import signal
import subprocess
import sys

from torch_memtrace.channel.spawn import python
from torch_memtrace.common.guarding import ignoring
from torch_memtrace.common.messages import print_once, print_trace_path
from torch_memtrace.environment import launch, settings
from torch_memtrace.environment.cgroup import Cgroup
from torch_memtrace.session import oom_summary

_TIMEOUT_S = 3
# In another process, so that a stalled file system cannot hold up the exit.
_WRITE_NOTE = """
import glob, os, sys
_, directory, note = sys.argv
os.stat(directory)
if note:
    with open(os.path.join(directory, "launcher.json"), "w") as file:
        file.write(note)
sys.exit(10 if note or glob.glob("*/ooms-*", root_dir=directory) else 0)
"""
_MAY_HAVE_FAILED = 10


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
        print_once(problem)
    joined, pid = launch.join_or_begin(chosen.directory, chosen.label, is_launcher=True), os.getpid()
    launch.pack_settings()
    cgroup = Cgroup.find()
    kills_before = cgroup.oom_kills()

    @atexit.register
    def end_run() -> None:
        if os.getpid() != pid:
            return
        # A worker's writer may have been killed with it.
        kills, note = cgroup.oom_kills(), ""
        new_kills = kills - kills_before if kills is not None and kills_before is not None else None
        if (failure := _first_failure()) or new_kills:
            note = json.dumps(
                {"host": os.uname().nodename, "ts_ns": joined.now_ns(), "oom_kills": new_kills, **failure}
            )
        with ignoring(OSError, subprocess.TimeoutExpired):
            command, nowhere = [python(), "-S", "-c", _WRITE_NOTE, joined.directory, note], subprocess.DEVNULL
            child = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
            status = child.wait(_TIMEOUT_S)
            if status == _MAY_HAVE_FAILED and chosen.explain and joined.is_ours:
                oom_summary.print_summary(joined.directory)
            if status in (0, _MAY_HAVE_FAILED) and joined.is_ours:
                print_trace_path(joined.directory)
