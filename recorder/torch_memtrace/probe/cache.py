"""Keeps one built probe for each torch build, Python version and source.

A probe is loaded only after it has passed the self-test with this very Python and C library. One that was built
with others, and copied here, is tested again and needs no compiler.
"""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from torch_memtrace.common.messages import print_once
from torch_memtrace.probe import permissions
from torch_memtrace.probe.support import SOURCES, TORCH_DIRECTORY, ProbeUnavailable, dotted

_REMEMBER_FAILURE_S = 600  # so that the ranks of a job do not each try in turn
_LONGEST_WAIT_S = 1200
_STALE_S = 24 * 3600
_OWN_DIRECTORY = "set TORCH_MEMTRACE_CACHE to a directory that only you or root can change"
_LABEL = "built-for.json"
_READABLE = 0o755  # an image is often built by one user and run by another


def built_probe(messages: list[str], retry: bool = False) -> Path:
    """The library, built now if need be. `messages` gains what the user should know."""
    preferred = _preferred_root() / _entry_name()
    problem = _why_untrusted(preferred)
    if not problem and (library := _tested_library(preferred)):
        return library
    copied = [] if problem else _intact_libraries(preferred)
    problem = problem or _why_unwritable(preferred)
    entry = _temporary_entry(problem) if problem else preferred
    if problem and not copied:
        messages.append(f"{problem}, so the probe is kept in {entry.parent}; {_OWN_DIRECTORY}")
    if library := _tested_library(entry):
        return library
    with _build_lock(entry) as alone:
        if library := _tested_library(entry):
            return library
        # On Lustre and NFS a lock may hold only on its own node, so another node's build can be under way.
        prefix = f"build-{_digest(os.uname().nodename.encode(errors='replace'))[:8]}-"
        for leftover in entry.glob("build-*"):
            with contextlib.suppress(OSError):
                if (alone and leftover.name.startswith(prefix)) or time.time() - leftover.stat().st_mtime > _STALE_S:
                    shutil.rmtree(leftover)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=entry, ignore_cleanup_errors=True) as scratch:
            return _keep(_adopt_or_build(copied, Path(scratch), retry), entry)


def _adopt_or_build(copied: list[Path], scratch: Path, retry: bool) -> Path:
    from torch_memtrace.probe import compiler, toolchain

    fresh, log = scratch / "probe.so", scratch.with_name("build.log")
    mismatch = None
    for library in copied:
        try:
            with _remembering_failure(scratch.parent, library.name, retry):
                shutil.copyfile(library, fresh)
                if cause := compiler.self_test(fresh, scratch, log):
                    raise ProbeUnavailable(f"{library} was built elsewhere and does not work here ({cause})")
                return fresh
        except ProbeUnavailable as error:
            mismatch = str(error)
    try:
        command = toolchain.find_compiler()
        includes = toolchain.include_directories(command)
    except ProbeUnavailable as error:
        mismatch = mismatch or _describe_closest_probe()
        raise ProbeUnavailable(f"{mismatch}, and {error}" if mismatch else str(error)) from None
    with _remembering_failure(scratch.parent, repr(command), retry):
        print_once("building the probe for this torch and Python, once; it takes about a minute")
        log.unlink(missing_ok=True)
        compiler.build(fresh, command, includes, log)
        if cause := compiler.self_test(fresh, scratch, log):
            raise ProbeUnavailable(f"the probe failed its self-test ({cause}; see {log}); {compiler.REMEDY}")
    return fresh


def _keep(fresh: Path, entry: Path) -> Path:
    """Named after its content and moved in one step, so a killed build or a damaged file is never loaded."""
    label = fresh.with_name(_LABEL)
    label.write_text(json.dumps(_built_for(), indent=1))
    label.replace(entry / _LABEL).chmod(0o644)
    fresh.chmod(_READABLE)
    library = entry / f"probe-{_system()}-{_digest(fresh.read_bytes())}.so"
    # Replacing a library that another node has loaded would crash it there, and a link replaces nothing.
    with contextlib.suppress(OSError):
        os.link(fresh, library)
    return library if library in _intact_libraries(entry) else fresh.replace(library)


@contextlib.contextmanager
def _remembering_failure(entry: Path, attempt: str, retry: bool) -> Iterator[None]:
    failure = entry / f"failed-{_digest((_system() + attempt).encode())[:8]}"
    with contextlib.suppress(OSError):
        if not retry and time.time() - failure.stat().st_mtime < _REMEMBER_FAILURE_S:
            raise ProbeUnavailable(f"{failure.read_text()}; `memtrace doctor` tries again")
    try:
        yield
    except ProbeUnavailable as error:
        failure.write_text(str(error))
        raise
    failure.unlink(missing_ok=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


@functools.cache
def _built_for() -> dict[str, str]:
    """What must be the same for a probe to be worth trying."""
    library_size = (TORCH_DIRECTORY / "lib" / "libtorch_cpu.so").stat().st_size
    files = [*sorted(filter(Path.is_file, SOURCES.rglob("*"))), SOURCES.with_name("compiler.py")]
    return {
        "torch": str(torch.__version__),
        "torch build": _digest(repr((torch.version.git_version, torch.version.cuda, library_size)).encode())[:8],
        "Python": dotted(sys.version_info[:2]) + sys.abiflags,
        "processor": os.uname().machine,
        "memtrace source": _digest(b"".join(file.read_bytes() for file in files))[:8],
    }


def _system() -> str:
    """What may differ, if the self-test passes."""
    return _digest(repr((sys.version, platform.libc_ver())).encode())[:8]


def _entry_name() -> str:
    key = _built_for()
    return f"torch-{key['torch']}-python-{key['Python']}-{_digest(repr(key).encode())[:12]}"


def _describe_closest_probe() -> str | None:
    """How the closest of the cache's other probes differs from the one that is needed."""
    mismatches = []
    for label in sorted(_preferred_root().glob(f"*/{_LABEL}")):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            theirs = json.loads(label.read_text())
            differences = [
                f"{what} {theirs[what]}, not {ours}" for what, ours in _built_for().items() if theirs[what] != ours
            ]
            mismatches.append((differences, label.parent))
    if not mismatches:
        return None
    differences, entry = min(mismatches, key=lambda mismatch: len(mismatch[0]))
    if differences:
        return f"the probe in {entry} is for {differences[0]}"
    if entry.name != _entry_name():
        return f"the probe in {entry} is found only in a directory named {_entry_name()}"
    return f"the probe in {entry} is damaged, or another user could write to it"


def _preferred_root() -> Path:
    chosen = os.environ.get("TORCH_MEMTRACE_CACHE")
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(chosen or f"{user_cache}/torch-memtrace/probes")).resolve()


def _temporary_entry(problem: str) -> Path:
    spare = Path(tempfile.gettempdir()).resolve() / f"memtrace-probes-{os.geteuid()}" / _entry_name()
    if _why_untrusted(spare) or _why_unwritable(spare):
        raise ProbeUnavailable(f"{problem}; {_OWN_DIRECTORY}")
    return spare


def _why_untrusted(entry: Path) -> str | None:
    """It creates the directories that are missing."""
    root = entry.parent
    mode = _READABLE if os.environ.get("TORCH_MEMTRACE_CACHE") else 0o700  # the user's own cache holds summaries too
    try:
        for directory in [*reversed(root.parents), root]:
            if not directory.is_dir():
                directory.mkdir(mode, exist_ok=True)
        if open_to_others := permissions.first_open_to_others(root):
            return f"another user could write to {open_to_others}"
        entry.mkdir(_READABLE, exist_ok=True)
        return None if permissions.is_private(entry) else f"another user could write to {entry}"
    except OSError as error:
        return f"{root} cannot be used ({error.strerror})"


def _why_unwritable(entry: Path) -> str | None:
    return None if os.access(entry, os.W_OK) else f"{entry.parent} is read-only"


def _intact_libraries(entry: Path, system: str = "*") -> list[Path]:
    intact = []
    for library in sorted(entry.glob(f"probe-{system}-*.so")):
        with contextlib.suppress(OSError):
            if permissions.is_private(library) and library.stem.endswith(f"-{_digest(library.read_bytes())}"):
                intact.append(library)
    return intact


def _tested_library(entry: Path) -> Path | None:
    return next(iter(_intact_libraries(entry, _system())), None)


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
