"""Hides writers from a job that adopts orphans, as a container's process 1 does.

The kernel makes such a job the parent of every writer below it. `os.wait()` would then return pids that the job never
started, and would wait for ever for the job's own writer.
"""

import errno
import os
import posix
import re
from collections.abc import Callable
from typing import Any

from torch_memtrace.channel.spawn import WRITER_NAME, is_subreaper
from torch_memtrace.common.guarding import ignoring
from torch_memtrace.common.patching import Function, around_os

_FIELD = re.compile(rb"^(Name|PPid|Pid|NSpid):(?:.*\s)?(\S+)$", re.MULTILINE)
_waitid, _waitpid, _wait4 = posix.waitid, posix.waitpid, posix.wait4
_is_installed = False


def install() -> None:
    global _is_installed
    if os.getpid() != 1 and not is_subreaper():
        return
    _is_installed = True

    @around_os("wait")
    def wait(original: Function) -> Any:
        return _for_any_child(0, lambda pid: _waitpid(pid, 0), None)

    @around_os("waitpid")
    def waitpid(original: Function, pid: int, options: int, /) -> Any:
        if pid != -1:
            return original(pid, options)
        return _for_any_child(options, lambda pid: original(pid, options), (0, 0))

    @around_os("wait3")
    def wait3(original: Function, options: int) -> Any:
        return wait4(_wait4, -1, options)

    around_os("wait4")(wait4)

    @around_os("waitid")
    def waitid(original: Function, kind: int, number: int, options: int, /) -> Any:
        if kind != os.P_ALL:
            return original(kind, number, options)
        return _for_any_child(options, lambda pid: original(os.P_PID, pid, options), None, exits=0)


def wait4(original: Function, pid: int, options: int) -> Any:
    if pid != -1:
        return original(pid, options)
    import resource

    return _for_any_child(options, lambda pid: original(pid, options), (0, 0, resource.struct_rusage((0,) * 16)))


def reap_writers() -> None:
    """Those of children that have ended, in a job that never waits for any child."""
    with ignoring(ChildProcessError):
        if _is_installed and _waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            for pid in (pid for pid, is_writer in _children().items() if is_writer):
                _waitpid(pid, os.WNOHANG)


def _for_any_child(options: int, collect: Callable[[int], Any], none_ready: Any, exits: int = os.WEXITED) -> Any:
    while True:
        children = _children()
        if children and all(children.values()):
            raise ChildProcessError(errno.ECHILD, os.strerror(errno.ECHILD))
        ready = _waitid(os.P_ALL, 0, options | exits | os.WNOWAIT)
        if ready is None:
            return none_ready
        with ignoring(ChildProcessError):  # another thread has collected it
            if not _children().get(ready.si_pid):
                return collect(ready.si_pid)
            _waitpid(ready.si_pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)


def _children() -> dict[int, bool]:
    """Whether each is a writer. /proc may be that of an outer pid namespace, whose numbers differ."""
    found, own = {}, os.readlink("/proc/self").encode()
    for entry in filter(str.isdecimal, os.listdir("/proc")):
        with ignoring(OSError), open(f"/proc/{entry}/status", "rb", buffering=0) as file:
            fields = dict(_FIELD.findall(file.readall()))
            if fields.get(b"PPid") == own:
                found[int(fields.get(b"NSpid") or fields[b"Pid"])] = fields.get(b"Name") == WRITER_NAME.encode()
    return found
