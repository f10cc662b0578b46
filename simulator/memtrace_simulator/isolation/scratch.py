"""The temporary directory of one run, which holds all that the command writes."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from memtrace_simulator.isolation import kernel

# Those that can be an overlay's upper layer. NFS, Lustre and a container's own overlay cannot.
_ON_DISK = ("ext4", "ext3", "xfs", "btrfs", "f2fs", "zfs")


@contextlib.contextmanager
def directory() -> Iterator[Path]:
    scratch = Path(tempfile.mkdtemp(prefix="memtrace-isolation-", dir=_best_parent()))
    try:
        yield scratch
    finally:
        make_accessible(scratch)
        shutil.rmtree(scratch, ignore_errors=True)


def make_accessible(top: Path) -> None:
    """The kernel and the command both leave directories that their owner cannot list or empty."""
    for parent, names, _ in os.walk(top):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)


def _best_parent() -> Path:
    """On a disk if possible, since checkpoints can be larger than RAM."""
    names = [tempfile.gettempdir(), "/var/tmp", "/tmp", "~/.cache", "~", "/dev/shm"]
    paths = [Path(os.path.realpath(os.path.expanduser(name))) for name in names]
    mounts = kernel.mounts()

    def rank(path: Path) -> tuple[bool, bool]:
        kind = next((mounts[parent] for parent in [path, *path.parents] if parent in mounts), None)
        return kind in _ON_DISK, kind == "tmpfs"

    return max((path for path in paths if os.access(path, os.W_OK)), key=rank)
