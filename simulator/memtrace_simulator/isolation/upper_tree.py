"""The tree that receives the command's writes: what it must hold before the start, and what the command changed."""

import collections
import contextlib
import itertools
import json
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

_TREE, _START = "upper", "start.json"
_COPIED_BYTES, _COPIED_BYTES_IN_WORKING_DIRECTORY = 2 << 20, 256 << 20
_SEARCHED_ENTRIES = 2000
_INSTALLED_SOFTWARE = ("/usr", "/etc", "/boot")


class UpperTree:
    def __init__(self, scratch: Path, expected: list[Path]) -> None:
        self.top = scratch / _TREE
        self.top.mkdir()
        self._expected = expected
        self._working_directory = Path.cwd()
        self._bytes_left = _COPIED_BYTES_IN_WORKING_DIRECTORY

    def path_of(self, path: Path) -> Path:
        return self.top / path.relative_to("/")

    def add_directory(self, directory: Path) -> None:
        if not self.path_of(directory).exists():
            self.add_directory(directory.parent)
            self.path_of(directory).mkdir()
            with contextlib.suppress(OSError):
                self.path_of(directory).chmod(stat.S_IMODE(directory.lstat().st_mode) | stat.S_IRWXU)

    def prepare_layer(self, lower: Path) -> None:
        """Copies up in advance what the kernel cannot: directories and files whose user or group is not the caller's.

        These are the parents of the expected paths, and whatever a short search finds that the caller can write.
        """
        if os.geteuid() == 0 and Path("/proc/self/uid_map").read_text().split()[2] != "1":
            return  # the namespace has every user
        starts = [path for path in self._expected if path.is_relative_to(lower)]
        for directory in starts:
            self.add_directory(directory)
        if _is_foreign(lower) and not any(map(lower.is_relative_to, _INSTALLED_SOFTWARE)):
            for path in _breadth_first(lower, through_own=False):
                if path.is_dir() and os.access(path, os.W_OK):
                    self.add_directory(path if _is_foreign(path) else path.parent)
        if self._working_directory.is_relative_to(lower) or lower.is_relative_to(self._working_directory):
            found = _breadth_first(max(lower, self._working_directory), through_own=True)
            foreign = [path for path in found if _is_foreign(path) and os.access(path, os.W_OK)]
            for path in foreign:
                self.add_directory(path if path.is_dir() else path.parent)
            self.copy_small(self._working_directory, list(filter(Path.is_file, foreign)))

    def copy_small(self, directory: Path, files: list[Path]) -> list[Path]:
        """Copies the writable ones, smallest first, up to a limit. Returns the rest."""
        is_working = directory == self._working_directory
        left, copied = self._bytes_left if is_working else _COPIED_BYTES, set()
        sizes = {}
        for file in files:
            with contextlib.suppress(OSError):
                if os.access(file, os.R_OK | os.W_OK):
                    sizes[file] = file.stat().st_size
        for file in sorted(sizes, key=sizes.__getitem__):
            if sizes[file] > left:
                break
            with contextlib.suppress(OSError):
                shutil.copy2(file, self.path_of(file))
                copied.add(file)
                left -= sizes[file]
        if is_working:
            self._bytes_left = left
        return [file for file in files if file not in copied]

    def record_start(self) -> None:
        self.top.with_name(_START).write_text(json.dumps(_versions(self.top)))


def changes(scratch: Path) -> list[Path]:
    """The real paths that the command wrote or deleted. A directory counts only if nothing in it does."""
    before, after = json.loads((scratch / _START).read_text()), _versions(scratch / _TREE)
    changed = {Path(path) for path in {*before, *after} if before.get(path) != after.get(path)}
    return sorted(changed - {parent for path in changed for parent in path.parents})


def _versions(top: Path) -> dict[str, list[int]]:
    versions: dict[str, list[int]] = {}
    for parent, directories, files in os.walk(top):
        for name in [*directories, *files]:
            status = os.lstat(path := os.path.join(parent, name))
            version = [] if stat.S_ISDIR(status.st_mode) else [status.st_ino, status.st_mtime_ns, status.st_size]
            versions[path.removeprefix(str(top))] = version
    return versions


def _is_foreign(path: Path) -> bool:
    try:
        status = path.lstat()
    except OSError:
        return False
    return (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid())


def _breadth_first(top: Path, through_own: bool) -> Iterator[Path]:
    """The first entries below `top`, without symbolic links."""
    waiting, left = collections.deque([top]), _SEARCHED_ENTRIES
    while waiting and left:
        with contextlib.suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in itertools.islice(entries, left):
                left -= 1
                if not entry.is_symlink() and os.access(path := Path(entry.path), os.F_OK):
                    yield path
                    if entry.is_dir() and (through_own or _is_foreign(path)):
                        waiting.append(path)
