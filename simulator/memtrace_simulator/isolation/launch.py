"""Forks the process that takes on the protections, the best that this machine allows, and then becomes the command."""

import contextlib
import os
import re
import signal
import socket
import traceback
from dataclasses import dataclass
from multiprocessing import Pipe, reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal, NoReturn

from memtrace_simulator.isolation import connections, kernel, landlock, namespaces, overlay, seccomp, variables
from memtrace_simulator.isolation.policy import IsolationUnavailable, Policy
from memtrace_simulator.weight_files import OVERLAY_VARIABLE
from torch_memtrace.probe import cache_directory, permissions

_FLAGS = "--allow-writes lets the command change your files, and --allow-network lets it reach your services"


@dataclass
class Launched:
    pid: int
    files: Literal["overlay", "landlock", "open"] = "open"
    network: Literal["namespace", "seccomp", "open"] = "open"
    why_no_namespaces: str = ""
    why_no_overlay: str = ""
    relay_listener: int | None = None  # descriptors
    seccomp_listener: int | None = None


class _NoNamespaces(Exception):
    pass


def start(command: list[str], environment: dict[str, str], policy: Policy, scratch: Path) -> Launched:
    """An empty command exits as soon as it is protected."""
    try:
        return _Launch(command, environment, policy, scratch, "").fork()
    except _NoNamespaces as error:  # a process cannot leave the namespaces that it has half entered
        return _Launch(command, environment, policy, scratch, f"user namespaces are not allowed: {error}").fork()


@dataclass
class _Launch:
    command: list[str]
    environment: dict[str, str]
    policy: Policy
    scratch: Path
    why_no_namespaces: str

    def fork(self) -> Launched:
        ours, theirs = Pipe()
        pid = os.fork()
        if pid == 0:
            self._become_command(theirs)
        theirs.close()
        with ours:
            try:
                return self._follow(pid, ours)
            except Exception:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
                raise

    def _follow(self, pid: int, child: Connection) -> Launched:
        if not self.why_no_namespaces:
            _receive(child)
            try:
                namespaces.map_users(pid)
            except OSError as error:
                raise _NoNamespaces(error.strerror) from None
            child.send("mapped")
        launched: Launched = _receive(child)
        if launched.relay_listener is not None:
            launched.relay_listener = reduction.recv_handle(child)
        if launched.seccomp_listener is not None:
            launched.seccomp_listener = reduction.recv_handle(child)
        with contextlib.suppress(EOFError):  # a successful exec closes the pipe
            _receive(child)
        return launched

    def _become_command(self, parent: Connection) -> NoReturn:
        try:
            os.setsid()
            try:
                launched = self._protect(parent)
            except OSError as error:
                raise IsolationUnavailable(f"the command cannot be isolated here ({error}). {_FLAGS}") from None
            parent.send(launched)
            for descriptor in (launched.relay_listener, launched.seccomp_listener):
                if descriptor is not None:
                    reduction.send_handle(parent, descriptor, os.getppid())
            kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
            for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored_by_python, signal.SIG_DFL)
            if self.command:
                self._execute()
        except (OSError, ValueError, IsolationUnavailable, _NoNamespaces) as error:
            parent.send(error)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)

    def _execute(self) -> NoReturn:
        try:
            os.execvpe(self.command[0], self.command, self.environment)
        except OSError as error:  # its file name would be the last place that was searched
            raise OSError(error.errno, error.strerror, self.command[0]) from None

    def _protect(self, parent: Connection) -> Launched:
        launched = Launched(os.getpid(), why_no_namespaces=self.why_no_namespaces)
        self.environment.pop(OVERLAY_VARIABLE, None)
        # These look at the machine as the user sees it, so they come before the namespaces.
        expected = self._expected_directories()
        shared = connections.reachable_unix_sockets(self.policy.allow_network)
        mounts = kernel.mounts()
        if not self.why_no_namespaces:
            self.environment.update(permissions.vouch_for(cache_directory.preferred_root()))
            shared.update(self._enter_namespaces(parent))
        if not self.policy.allow_writes:
            self._protect_files(launched, mounts, expected, shared)
        if not self.policy.allow_network:
            self._protect_network(launched)
        return launched

    def _enter_namespaces(self, parent: Connection) -> list[Path]:
        """Returns the files that it has replaced."""
        try:
            namespaces.unshare(own_network=not self.policy.allow_network)
            parent.send("unshared")
            parent.recv()
            namespaces.make_mounts_private()  # under AppArmor, this is the first call to fail
            namespaces.hide_gpus()
            if self.policy.allow_network:
                return []
            namespaces.start_loopback()
            return namespaces.resolve_own_name_to_loopback(self.scratch)
        except OSError as error:
            raise _NoNamespaces(error.strerror) from None

    def _protect_files(
        self, launched: Launched, mounts: dict[Path, str], expected: list[Path], shared: set[Path]
    ) -> None:
        writable = [path.resolve(strict=True) for path in self.policy.writable]
        launched.why_no_overlay = self.why_no_namespaces or self._why_no_overlay()
        if not launched.why_no_overlay:
            overlay.enter(self.scratch, mounts, expected, [*writable, *shared])
            launched.files, self.environment[OVERLAY_VARIABLE] = "overlay", "1"
            return
        private = self.scratch / "tmp"
        private.mkdir()
        try:
            landlock.deny_writes_outside([*writable, private])
        except OSError as error:
            cause = f"{launched.why_no_overlay}; Landlock is not available: {error.strerror}"
            raise IsolationUnavailable(f"your files cannot be protected here ({cause}). {_FLAGS}") from None
        launched.files = "landlock"
        self.environment.update(variables.without_writes(private))

    def _why_no_overlay(self) -> str:
        try:
            overlay.check(self.scratch)
        except OSError as error:
            return f"an overlay cannot be mounted: {error.strerror}"
        return ""

    def _protect_network(self, launched: Launched) -> None:
        listener = socket.create_server(("127.0.0.1", 0))
        self.environment = variables.without_network(self.environment, listener.getsockname()[1])
        launched.relay_listener = listener.detach()
        launched.network = "seccomp" if self.why_no_namespaces else "namespace"
        try:
            launched.seccomp_listener = seccomp.install()
        except OSError as error:
            if self.why_no_namespaces:
                cause = f"{self.why_no_namespaces}; seccomp is not available: {error.strerror}"
                raise IsolationUnavailable(f"the network cannot be blocked here ({cause}). {_FLAGS}") from None

    def _expected_directories(self) -> list[Path]:
        """Those that the command line and the environment name. Looking at them also has autofs mount them."""
        words = [word for text in [*self.command, *self.environment.values()] for word in re.split("[=:]", text)]
        found = set()
        for word in [".", "/var/tmp", *self.command, *self.environment.values(), *words]:
            if word.startswith("/") or os.path.exists(word):
                path = Path(os.path.realpath(word))
                found.add(next(parent for parent in [path, *path.parents] if os.path.isdir(f"{parent}/.")))
        return sorted(found)


def _receive(child: Connection) -> Any:
    message = child.recv()
    if isinstance(message, Exception):
        raise message
    return message
