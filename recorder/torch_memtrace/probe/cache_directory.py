"""The directory that keeps what memtrace compiles: where it is, who may change it, and who builds in it."""

import contextlib
import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from torch_memtrace.probe import permissions
from torch_memtrace.probe.support import ProbeUnavailable

OWN_DIRECTORY = "set TORCH_MEMTRACE_CACHE to a directory that only you or root can change"
READABLE = 0o755  # an image is often built by one user and run by another
_LONGEST_WAIT_S = 1200


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def preferred_root() -> Path:
    chosen = os.environ.get("TORCH_MEMTRACE_CACHE")
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(chosen or f"{user_cache}/torch-memtrace/probes")).resolve()


def temporary_entry(name: str, problem: str) -> Path:
    spare = Path(tempfile.gettempdir()).resolve() / f"memtrace-probes-{os.geteuid()}" / name
    if why_untrusted(spare) or why_unwritable(spare):
        raise ProbeUnavailable(f"{problem}; {OWN_DIRECTORY}")
    return spare


def why_untrusted(entry: Path) -> str | None:
    """It creates the directories that are missing."""
    root = entry.parent
    mode = READABLE if os.environ.get("TORCH_MEMTRACE_CACHE") else 0o700  # the user's own cache holds summaries too
    try:
        for directory in [*reversed(root.parents), root]:
            if not directory.is_dir():
                directory.mkdir(mode, exist_ok=True)
        if open_to_others := permissions.first_open_to_others(root):
            return f"another user could write to {open_to_others}"
        entry.mkdir(READABLE, exist_ok=True)
        return None if permissions.is_private(entry) else f"another user could write to {entry}"
    except OSError as error:
        return f"{root} cannot be used ({error.strerror})"


def why_unwritable(entry: Path) -> str | None:
    return None if os.access(entry, os.W_OK) else f"{entry.parent} is read-only"


@contextlib.contextmanager
def build_lock(entry: Path) -> Iterator[bool]:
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
