"""When a job runs out of memory, prints the cause. The analysis runs in another process, with a time limit."""

import os
import re
import subprocess
from typing import Any

from torch_memtrace.channel.spawn import python
from torch_memtrace.common.guarding import ignoring
from torch_memtrace.common.messages import print_once

_TIMEOUT_S = 6
_PROGRAM = "from memtrace_analysis.embedded.oom_summary import main; main()"
# The last two are what mp.spawn raises for a rank that failed.
_MEMORY_ERRORS = re.compile(
    r"out ?of ?memory|MemoryError|alloc_failed|can't allocate memory|failed to cuda [cm]alloc|"
    r"ProcessRaisedException|ProcessExitedException",
    re.IGNORECASE,
)


def could_be_memory(ending: dict[str, Any]) -> bool:
    return _MEMORY_ERRORS.search(f"{ending.get('type')} {ending.get('message')}") is not None


def print_summary(run_directory: str) -> None:
    """If that takes too long or fails, the line that follows still gives the command."""
    command, nowhere = [python(), "-c", _PROGRAM, run_directory], subprocess.DEVNULL
    paths = os.pathsep.join(map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))))
    with ignoring(OSError, subprocess.TimeoutExpired):
        # Away from the job's directory, which may have a queue.py.
        done = subprocess.run(
            command,
            cwd="/",
            env=os.environ | {"PYTHONPATH": paths},
            stdin=nowhere,
            stdout=subprocess.PIPE,
            stderr=nowhere,
            timeout=_TIMEOUT_S,
        )
        for line in filter(None, done.stdout.decode(errors="replace").splitlines()):
            print_once(line)
