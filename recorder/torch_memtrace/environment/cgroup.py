"""The memory controller of this process's cgroup, version 1 or 2."""

import itertools
import os
from dataclasses import dataclass, field
from pathlib import Path

_UNLIMITED = 1 << 60
_MAX_CGROUPS = 256
_USE = {1: ("memory.usage_in_bytes", "total_inactive_file"), 2: ("memory.current", "inactive_file")}


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _number(text: str) -> int | None:
    return int(text) if text.strip().isdigit() else None


@dataclass(frozen=True)
class Cgroup:
    directories: tuple[Path, ...]  # its own, then its ancestors as far as they are visible
    version: int
    _kills_seen: dict[str, int] = field(default_factory=dict, compare=False)

    @classmethod
    def find(cls, proc: Path = Path("/proc/self")) -> "Cgroup":
        memberships = [line.split(":", 2) for line in _read(proc / "cgroup").splitlines() if line.count(":") >= 2]
        mounts = [line.split() for line in _read(proc / "mountinfo").splitlines() if " - cgroup" in line]
        for version, kind, controller in ((1, "cgroup", "memory"), (2, "cgroup2", "")):
            for path in (path for _, controllers, path in memberships if controller in controllers.split(",")):
                for fields in mounts:
                    if fields[-3] == kind and (version == 2 or "memory" in fields[-1].split(",")):
                        return cls(_with_ancestors(Path(path), root=Path(fields[3]), mount=Path(fields[4])), version)
        return cls((), 2)

    def limit_and_use(self) -> tuple[int | None, int | None]:
        """The use leaves out the inactive file cache, which the kernel reclaims first, as `docker stats` does."""
        limit, directory = self._tightest_limit()
        use_file, cache = _USE[self.version]
        if directory is None or (used := _number(_read(directory / use_file))) is None:
            return limit, None
        return limit, max(used - (_field(directory / "memory.stat", cache) or 0), 0)

    def oom_kills(self) -> int | None:
        """Under the limit that applies. The kernel counts a kill in the victim's cgroup, and only version 2 adds up."""
        limit, directory = self._tightest_limit()
        if directory is None:
            return None
        if self.version == 2:
            return _kills(directory / "memory.events")
        if (own := _kills(directory / "memory.oom_control")) is None or limit is None:
            return own
        # A task's cgroup goes with the task, and must not take its count with it.
        for folder, _, _ in itertools.islice(os.walk(directory), _MAX_CGROUPS):
            self._kills_seen[folder] = _kills(Path(folder, "memory.oom_control")) or self._kills_seen.get(folder, 0)
        return sum(self._kills_seen.values())

    def _tightest_limit(self) -> tuple[int | None, Path | None]:
        """The tightest limit and the outermost cgroup that has it, or else the innermost that accounts memory."""
        limit_file = "memory.max" if self.version == 2 else "memory.limit_in_bytes"
        limits = [
            (_number(text) or _UNLIMITED, each) for each in self.directories if (text := _read(each / limit_file))
        ]
        limit, directory = min(reversed(limits), key=lambda pair: pair[0], default=(_UNLIMITED, None))
        if limit < _UNLIMITED:
            return limit, directory
        return None, limits[0][1] if limits else next(iter(self.directories), None)


def _kills(file: Path) -> int | None:
    return _field(file, "oom_kill")


def _field(file: Path, wanted: str) -> int | None:
    counts = (line.partition(" ") for line in _read(file).splitlines())
    return next((_number(count) for name, _, count in counts if name == wanted), None)


def _with_ancestors(path: Path, root: Path, mount: Path) -> tuple[Path, ...]:
    """A container mounts only its own part of the tree, and may still be told the full path."""
    own = mount / path.relative_to(root) if path.is_relative_to(root) else mount
    own = own if own.is_dir() else mount
    return tuple(directory for directory in (own, *own.parents) if directory.is_relative_to(mount))
