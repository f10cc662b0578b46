"""Starts the writer so that the job cannot notice: it is not its child, and shares no descriptor or process group."""

import contextlib
import ctypes
import importlib.util
import json
import os
import posix  # gevent replaces some of what `os` has
import signal
import sys
from collections.abc import Iterator
from typing import Any

from torch_memtrace.common.guarding import ignoring

WRITER_NAME = "memtrace-writer"
_PACKAGES = ("torch_memtrace", "pyarrow", "psutil", "pynvml")
_PR_SET_CHILD_SUBREAPER, _PR_GET_CHILD_SUBREAPER = 36, 37
_PROGRAM = os.path.join(os.path.dirname(os.path.dirname(__file__)), "writing", "daemonize.py")


def python() -> str:
    """sys.executable can be uwsgi, or a frozen copy of the job itself."""
    if os.path.basename(sys.executable or "").startswith("python"):
        return sys.executable
    return os.path.join(sys.base_prefix, "bin", "python{}.{}".format(*sys.version_info))


def start_writer(descriptor: int, arguments: dict[str, Any]) -> None:
    """`descriptor` is the channel's. The process started here leaves the writer behind as an orphan, and ends."""
    environment = {
        name: value for name, value in os.environ.items() if name == "PYTHONHOME" or not name.startswith("PYTHON")
    }
    environment |= {"_TORCH_MEMTRACE_PATH": os.pathsep.join(_package_roots()), "_TORCH_MEMTRACE": json.dumps(arguments)}
    command = [python(), "-S", _PROGRAM, WRITER_NAME, os.readlink("/proc/self")]
    descriptors = [
        (os.POSIX_SPAWN_DUP2, descriptor, 0),
        *((os.POSIX_SPAWN_OPEN, output, os.devnull, os.O_WRONLY, 0) for output in (1, 2)),
    ]
    with _adopting_no_orphans():
        # Schedulers signal every process of a job, and the writer has to see the job's end.
        pid = posix.posix_spawn(
            command[0], command, environment, file_actions=descriptors, setsigmask=signal.valid_signals()
        )
        with ignoring(ChildProcessError):  # the job reaps all its children, or ignores SIGCHLD
            posix.waitpid(pid, 0)


def _package_roots() -> Iterator[str]:
    """Not all of sys.path: the job's own directory may have a queue.py."""
    for spec in filter(None, map(importlib.util.find_spec, _PACKAGES)):
        directory = os.path.dirname(os.path.abspath(str(spec.origin)))
        yield os.path.dirname(directory) if spec.submodule_search_locations else directory


def is_subreaper() -> bool:
    answer = ctypes.c_int()
    ctypes.CDLL(None).prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(answer))
    return bool(answer.value)


@contextlib.contextmanager
def _adopting_no_orphans() -> Iterator[None]:
    prctl, was_subreaper = ctypes.CDLL(None).prctl, is_subreaper()
    prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(was_subreaper))
