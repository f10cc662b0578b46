"""The parent of an isolated command. It stays outside the protections, serves the relay, and cleans up.

It sends the caller a sentence on the protections or an exception, then the exit status, then the notes. It stops the
command when the caller says so or dies.
"""

import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from memtrace_simulator.isolation import connections, kernel, launch, notes, relay, scratch, seccomp, upper_tree
from memtrace_simulator.isolation.policy import IsolationUnavailable


def main() -> None:
    caller = Connection(int(sys.argv[1]))
    os.set_inheritable(caller.fileno(), False)
    kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)  # so that daemons remain descendants
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    command, environment, policy = caller.recv()
    with scratch.directory() as directory:
        try:
            launched = launch.start(command, environment, policy, directory)
        except (OSError, ValueError, IsolationUnavailable) as error:
            _send(caller, error)
        else:
            _send(caller, _supervise(caller, launched, directory))


def _supervise(caller: Connection, launched: launch.Launched, directory: Path) -> list[str]:
    _send(caller, notes.protection(launched))
    reaper = _in_thread(_reap, caller, launched.pid)
    try:
        blocked = _watch_network(launched)
        with contextlib.suppress(EOFError, OSError):
            caller.recv()
    finally:
        while reaper.is_alive():  # a process may fork while the others are killed
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    process.kill()
            reaper.join(0.05)
    on_files = notes.writes_denied(launched) if launched.files == "landlock" else []
    if launched.files == "overlay":
        scratch.make_accessible(directory)
        on_files = notes.thrown_away(upper_tree.changes(directory))
    return [*on_files, *notes.blocked(blocked)]


def _watch_network(launched: launch.Launched) -> list[str]:
    """Returns the list to which refused targets are added."""
    blocked: list[str] = []
    if launched.relay_listener is not None:
        listener = socket.socket(fileno=launched.relay_listener)
        _in_thread(relay.serve, listener, blocked)
        if launched.seccomp_listener is not None:
            guard = connections.Guard(listener, blocked, has_own_network=launched.network == "namespace")
            _in_thread(seccomp.answer, launched.seccomp_listener, guard.allows)
    return blocked


def _reap(caller: Connection, command_pid: int) -> None:
    """Until no descendant is left."""
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == command_pid:
                _send(caller, os.waitstatus_to_exitcode(status))


def _send(caller: Connection, message: object) -> None:
    with contextlib.suppress(OSError):  # the caller has died, and the cleanup must go on
        caller.send(message)


def _in_thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
