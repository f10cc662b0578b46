"""When a job dies for lack of memory, has the analysis say why. That runs in another process, for a few seconds."""

import os
import re
import subprocess
from typing import Any

from torch_memtrace.guarding import ignoring
from torch_memtrace.messages import say
from torch_memtrace.writing.spawn import python

_PATIENCE_S = 6
_PROGRAM = "from memtrace_analysis.embedded.last_words import main; main()"
# The last two are what mp.spawn raises for a rank that failed.
_SIGNS = re.compile(
    r"out ?of ?memory|MemoryError|alloc_failed|can't allocate memory|failed to cuda [cm]alloc|"
    r"ProcessRaisedException|ProcessExitedException",
    re.IGNORECASE,
)


def could_be_memory(ending: dict[str, Any]) -> bool:
    return _SIGNS.search(f"{ending.get('type')} {ending.get('message')}") is not None


def speak(run_directory: str) -> None:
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
            timeout=_PATIENCE_S,
        )
        for line in filter(None, done.stdout.decode(errors="replace").splitlines()):
            say(line)
