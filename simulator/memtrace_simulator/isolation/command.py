"""The caller's side: starts the supervisor, and reads its messages."""

import contextlib
import os
import subprocess
import sys
from multiprocessing import Pipe
from typing import Any

from memtrace_simulator.isolation.policy import IsolationUnavailable, Policy

_SUPERVISOR = "import sys; sys.path[:] = sys.argv[2:]; from memtrace_simulator.isolation.supervisor import main; main()"


class IsolatedCommand:
    """One run of one command, in the current directory and with a fresh overlay. It writes to descriptor `output`."""

    def __init__(self, command: list[str], environment: dict[str, str], policy: Policy, output: int) -> None:
        self.notes: list[str] = []  # after `close`: what was thrown away and what was blocked
        self._status: int | None = None
        self._channel, theirs = Pipe()
        with theirs:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _SUPERVISOR, str(theirs.fileno()), *filter(None, sys.path)],
                env={name: value for name, value in environment.items() if name != "LD_PRELOAD"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # it must outlive a signal to the caller's process group, to clean up
            )
        try:
            self._channel.send((command, environment, policy))
            self.protection: str = self._receive()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "IsolatedCommand":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self, timeout: float) -> int | None:
        """The command's exit status, or minus its signal. None while it runs."""
        if self._status is None and not self._channel.closed and self._channel.poll(timeout):
            self._status = self._receive()
        return self._status

    def close(self) -> None:
        """Kills the command and all its descendants, and throws away what they wrote."""
        if self._channel.closed:
            return
        with self._channel, contextlib.suppress(EOFError, OSError):
            self._channel.send("stop")
            while isinstance(message := self._channel.recv(), int | str):
                self._status = message if isinstance(message, int) else None
            self.notes = message if isinstance(message, list) else []
        self._supervisor.wait()

    def _receive(self) -> Any:
        try:
            message = self._channel.recv()
        except (EOFError, ConnectionError):
            status = self._supervisor.wait()
            raise IsolationUnavailable(f"the process that isolates the command exited with status {status}") from None
        if isinstance(message, Exception):
            raise message
        return message


def describe(policy: Policy) -> str:
    """How files and the network are protected on this machine, found by setting it all up for no command."""
    with IsolatedCommand([], dict(os.environ), policy, subprocess.DEVNULL) as trial:
        return trial.protection
