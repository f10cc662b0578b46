"""A view of the whole file system in which every write goes to the scratch directory.

An unprivileged overlay refuses a lower directory with a mount below it. So each such directory, `/` first, is rebuilt
entry by entry, and each other directory gets an overlay. One tree in the scratch directory holds both the rebuilt
directories and the upper layers, each at its real path.
"""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path

from memtrace_simulator.isolation import kernel
from memtrace_simulator.isolation.upper_tree import UpperTree

_SHARED_MEMORY = Path("/dev/shm")
_KERNEL_DIRECTORIES = (Path("/proc"), Path("/sys"), Path("/dev"))


def check(scratch: Path) -> None:
    """Raises OSError if this machine allows no overlay with its upper layer in `scratch`."""
    lower, upper = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
    _mount_overlay(lower, upper, lower, scratch)
    kernel.make_read_only(lower)


def enter(scratch: Path, mounts: dict[Path, str], expected: list[Path], shared: Iterable[Path]) -> None:
    """Makes the view this process's root.

    `mounts` are those that the namespace inherited. The command is likely to write in `expected`. The directories,
    files and sockets in `shared` are the real ones.
    """
    directory = Path.cwd()
    view = _View(scratch, mounts, expected)
    view.add(Path("/"))
    view.add_shared_memory()
    with contextlib.suppress(FileNotFoundError):  # reading an upper layer through its own overlay is an error
        kernel.mount("tmpfs", view.inside(scratch), "tmpfs")
    for path in sorted(shared):
        view.share(path)
    view.upper.record_start()
    os.chdir(view.root)
    kernel.mount(".", "/", flags=kernel.MS_MOVE)
    os.chroot(".")
    os.chdir(directory)


class _View:
    def __init__(self, scratch: Path, mounts: dict[Path, str], expected: list[Path]) -> None:
        self._scratch = scratch
        self._mounts = mounts
        self._above_mounts = {parent for point in self._mounts for parent in point.parents}
        self._known = {parent for path in [*self._mounts, *expected] for parent in [path, *path.parents]}
        self.upper = UpperTree(scratch, expected)
        self.root = scratch / "root"
        self.root.mkdir()
        kernel.bind(self.upper.top, self.root)
        kernel.mount("", self.root, flags=kernel.MS_UNBINDABLE)

    def inside(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def add(self, directory: Path) -> None:
        self.upper.add_directory(directory)
        if directory == Path("/proc"):
            kernel.bind(directory, self.inside(directory))
        elif directory in _KERNEL_DIRECTORIES:
            self._bind_read_only(directory)
        elif directory in self._above_mounts or self._mounts.get(directory) == "autofs":
            self._rebuild(directory)
        elif os.access(directory, os.X_OK):
            self.upper.prepare_layer(directory)
            try:
                _mount_overlay(directory, self.upper.path_of(directory), self.inside(directory), self._scratch)
            except OSError:
                self._bind_read_only(directory)

    def add_shared_memory(self) -> None:
        """Its upper layer is in memory, since every batch of a DataLoader's workers passes through it."""
        if _SHARED_MEMORY.is_dir() and not _SHARED_MEMORY.is_symlink():
            memory = Path(tempfile.mkdtemp(dir=self._scratch))
            kernel.mount("tmpfs", memory, "tmpfs")
            upper = memory / "upper"
            upper.mkdir()
            upper.chmod(0o1777)
            try:
                _mount_overlay(_SHARED_MEMORY, upper, self.inside(_SHARED_MEMORY), memory)
            except OSError:
                kernel.bind(upper, self.inside(_SHARED_MEMORY))

    def share(self, path: Path) -> None:
        target = self.inside(path)
        if path.is_dir():
            target.mkdir(parents=True, exist_ok=True)
            kernel.bind(path, target)
            return
        with contextlib.suppress(OSError):  # it may be gone, or out of the user's reach
            if not target.exists():
                target.touch()
            kernel.bind(path, target)

    def _rebuild(self, directory: Path) -> None:
        """Sockets and pipes are left out. So is what the user cannot read."""
        entries = {path for path in self._known if path.parent == directory != path}
        if self._mounts.get(directory) == "autofs":  # what it has not yet mounted cannot be mounted from here
            entries &= {*self._mounts, *self._above_mounts}
        else:
            with contextlib.suppress(OSError):
                entries.update(directory.iterdir())
        files = []
        for entry in entries:
            try:
                mode = os.lstat(entry).st_mode if self._mounts.get(entry) != "autofs" else stat.S_IFDIR
            except OSError:
                continue
            if stat.S_ISLNK(mode):
                self.upper.path_of(entry).symlink_to(os.readlink(entry))
            elif stat.S_ISDIR(mode):
                self.add(entry)
            elif stat.S_ISREG(mode):
                files.append(entry)
        for file in self.upper.copy_small(directory, files):
            self.upper.path_of(file).touch()
            self._bind_read_only(file)

    def _bind_read_only(self, path: Path) -> None:
        try:
            kernel.bind(path, self.inside(path))
        except (FileNotFoundError, PermissionError):
            return
        kernel.make_read_only(self.inside(path))


def _mount_overlay(lower: Path, upper: Path, target: Path, scratch: Path) -> None:
    """Layers are named by descriptors, so no path needs escaping. `volatile` spares a sync of the whole disk."""
    with contextlib.ExitStack() as descriptors:
        options = ["userxattr", "volatile"]
        work = Path(tempfile.mkdtemp(dir=scratch))
        for name, path in {"lowerdir": lower, "upperdir": upper, "workdir": work}.items():
            descriptor = os.open(path, os.O_PATH)
            descriptors.callback(os.close, descriptor)
            options.append(f"{name}=/proc/self/fd/{descriptor}")
        kernel.mount("overlay", target, "overlay", options=",".join(options))
