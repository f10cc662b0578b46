"""Keeps one built probe for each torch build, Python version and source.

A probe is loaded only after it has passed the self-test with this very Python and C library. One that was built
with others, and copied here, is tested again and needs no compiler.
"""

import contextlib
import functools
import json
import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from torch_memtrace.common.messages import print_once
from torch_memtrace.probe import permissions
from torch_memtrace.probe.cache_directory import (
    OWN_DIRECTORY,
    READABLE,
    build_lock,
    digest,
    preferred_root,
    temporary_entry,
    why_untrusted,
    why_unwritable,
)
from torch_memtrace.probe.support import SOURCES, TORCH_DIRECTORY, ProbeUnavailable, dotted, torch_build

_REMEMBER_FAILURE_S = 600  # so that the ranks of a job do not each try in turn
_STALE_S = 24 * 3600
_LABEL = "built-for.json"


def built_probe(messages: list[str], retry: bool = False) -> Path:
    """The library, built now if need be. `messages` gains what the user should know."""
    preferred = preferred_root() / _entry_name()
    problem = why_untrusted(preferred)
    if not problem and (library := _tested_library(preferred)):
        return library
    copied = [] if problem else _intact_libraries(preferred)
    problem = problem or why_unwritable(preferred)
    entry = temporary_entry(preferred.name, problem) if problem else preferred
    if problem and not copied:
        messages.append(f"{problem}, so the probe is kept in {entry.parent}; {OWN_DIRECTORY}")
    if library := _tested_library(entry):
        return library
    with build_lock(entry) as alone:
        if library := _tested_library(entry):
            return library
        # On Lustre and NFS a lock may hold only on its own node, so another node's build can be under way.
        prefix = f"build-{digest(os.uname().nodename.encode(errors='replace'))[:8]}-"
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
    fresh.chmod(READABLE)
    library = entry / f"probe-{_system()}-{digest(fresh.read_bytes())}.so"
    # Replacing a library that another node has loaded would crash it there, and a link replaces nothing.
    with contextlib.suppress(OSError):
        os.link(fresh, library)
    return library if library in _intact_libraries(entry) else fresh.replace(library)


@contextlib.contextmanager
def _remembering_failure(entry: Path, attempt: str, retry: bool) -> Iterator[None]:
    failure = entry / f"failed-{digest((_system() + attempt).encode())[:8]}"
    with contextlib.suppress(OSError):
        if not retry and time.time() - failure.stat().st_mtime < _REMEMBER_FAILURE_S:
            raise ProbeUnavailable(f"{failure.read_text()}; `memtrace doctor` tries again")
    try:
        yield
    except ProbeUnavailable as error:
        failure.write_text(str(error))
        raise
    failure.unlink(missing_ok=True)


@functools.cache
def _built_for() -> dict[str, str]:
    """What must be the same for a probe to be worth trying."""
    library_size = (TORCH_DIRECTORY / "lib" / "libtorch_cpu.so").stat().st_size
    files = [*sorted(filter(Path.is_file, SOURCES.rglob("*"))), SOURCES.with_name("compiler.py")]
    return {
        "torch": str(torch_build("__version__")),
        "torch build": digest(repr((torch_build("git_version"), torch_build("cuda"), library_size)).encode())[:8],
        "Python": dotted(sys.version_info[:2]) + sys.abiflags,
        "processor": os.uname().machine,
        "memtrace source": digest(b"".join(file.read_bytes() for file in files))[:8],
    }


def _system() -> str:
    """What may differ, if the self-test passes."""
    return digest(repr((sys.version, platform.libc_ver())).encode())[:8]


def _entry_name() -> str:
    key = _built_for()
    return f"torch-{key['torch']}-python-{key['Python']}-{digest(repr(key).encode())[:12]}"


def _describe_closest_probe() -> str | None:
    """How the closest of the cache's other probes differs from the one that is needed."""
    mismatches = []
    for label in sorted(preferred_root().glob(f"*/{_LABEL}")):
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


def _intact_libraries(entry: Path, system: str = "*") -> list[Path]:
    intact = []
    for library in sorted(entry.glob(f"probe-{system}-*.so")):
        with contextlib.suppress(OSError):
            if permissions.is_private(library) and library.stem.endswith(f"-{digest(library.read_bytes())}"):
                intact.append(library)
    return intact


def _tested_library(entry: Path) -> Path | None:
    return next(iter(_intact_libraries(entry, _system())), None)
