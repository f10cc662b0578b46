"""Keeps one built probe for each torch build, Python version and source."""

import contextlib
import fcntl
import functools
import hashlib
import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from torch_memtrace.messages import say
from torch_memtrace.probe import trust
from torch_memtrace.probe.support import SOURCES, ProbeUnavailable

_REMEMBER_FAILURE_S = 600  # so that the ranks of a job do not each try in turn
_LONGEST_WAIT_S = 1200


def built_probe(messages: list[str], retry: bool = False) -> Path:
    """The library, built now if need be. `messages` gains what the user should know."""
    entry = _usable_root(messages) / _entry_name()
    if library := _intact_library(entry):
        return library

    from torch_memtrace.probe import compiler

    command = compiler.find_compiler()
    with _build_lock(entry) as alone:
        if library := _intact_library(entry):
            return library
        failure = entry / f"failed-{_digest(repr(command).encode())[:8]}"
        with contextlib.suppress(OSError):
            if not retry and time.time() - failure.stat().st_mtime < _REMEMBER_FAILURE_S:
                raise ProbeUnavailable(f"{failure.read_text()}; `memtrace doctor` tries again")
        for leftover in entry.glob("build-*") if alone else ():
            shutil.rmtree(leftover, ignore_errors=True)
        say("building the probe for this torch and Python, once; it takes about a minute")
        with tempfile.TemporaryDirectory(prefix="build-", dir=entry, ignore_cleanup_errors=True) as scratch:
            fresh = Path(scratch) / "probe.so"
            try:
                compiler.build(fresh, command, entry / "build.log")
            except ProbeUnavailable as error:
                failure.write_text(str(error))
                raise
            fresh.chmod(0o700)
            failure.unlink(missing_ok=True)
            # Named after its content and moved in one step, so a killed build or a damaged file is never loaded.
            return fresh.replace(entry / f"probe-{_digest(fresh.read_bytes())}.so")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


@functools.cache
def _entry_name() -> str:
    build = (torch.__version__, torch.version.git_version, torch.version.cuda, sys.version, os.uname().machine)
    library_size = (Path(torch.__file__).parent / "lib" / "libtorch_cpu.so").stat().st_size
    files = [*sorted(SOURCES.rglob("*.[ch]*")), SOURCES.with_name("compiler.py")]
    content = repr((build, library_size, platform.libc_ver())).encode()
    content += b"".join(file.read_bytes() for file in files)
    python = ".".join(map(str, sys.version_info[:2]))
    return f"torch-{torch.__version__}-python-{python}-{_digest(content)[:12]}"


def _usable_root(messages: list[str]) -> Path:
    chosen = os.environ.get("TORCH_MEMTRACE_CACHE")
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    preferred = Path(os.path.expanduser(chosen or f"{user_cache}/torch-memtrace/probes")).resolve()
    problem = _problem_with(preferred)
    if problem is None:
        return preferred
    spare = Path(tempfile.gettempdir()).resolve() / f"memtrace-probes-{os.geteuid()}"
    remedy = "set TORCH_MEMTRACE_CACHE to a directory that is yours alone"
    if _problem_with(spare):
        raise ProbeUnavailable(f"{problem}; {remedy}")
    messages.append(f"{problem}, so the probe is kept in {spare}; {remedy}")
    return spare


def _problem_with(root: Path) -> str | None:
    entry = root / _entry_name()
    try:
        for directory in [*reversed(root.parents), root]:
            if not directory.is_dir():
                directory.mkdir(0o700, exist_ok=True)
        if open_to_others := trust.first_open_to_others(root):
            return f"another user could write to {open_to_others}"
        entry.mkdir(0o700, exist_ok=True)
        if not trust.is_private(entry):
            return f"another user could write to {entry}"
    except OSError as error:
        return f"{root} cannot be used ({error.strerror})"
    return None if os.access(entry, os.W_OK) or _intact_library(entry) else f"{root} is read-only"


def _intact_library(entry: Path) -> Path | None:
    for library in entry.glob("probe-*.so"):
        with contextlib.suppress(OSError):
            if trust.is_private(library) and library.stem == f"probe-{_digest(library.read_bytes())}":
                return library
    return None


@contextlib.contextmanager
def _build_lock(entry: Path) -> Iterator[bool]:
    """The kernel releases the lock however its holder ends. Where there are no locks, each process builds."""
    with open(entry / "lock", "a") as lock:
        deadline = time.monotonic() + _LONGEST_WAIT_S
        alone = True
        while True:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except (BlockingIOError, PermissionError):
                if time.monotonic() > deadline:
                    raise ProbeUnavailable(f"another process has held {lock.name} for too long; end it") from None
                time.sleep(0.2)
            except OSError:
                alone = False
                break
        yield alone
