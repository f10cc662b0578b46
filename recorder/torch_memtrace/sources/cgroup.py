"""The memory controller of this process's cgroup, version 1 or 2."""

from dataclasses import dataclass
from pathlib import Path

_UNLIMITED = 1 << 60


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

    @classmethod
    def find(cls, proc: Path = Path("/proc/self")) -> "Cgroup":
        memberships = [line.split(":", 2) for line in _read(proc / "cgroup").splitlines() if line.count(":") >= 2]
        mounts = [line.split() for line in _read(proc / "mountinfo").splitlines() if " - cgroup" in line]
        for version, kind, controller in ((1, "cgroup", "memory"), (2, "cgroup2", "")):
            for path in (path for _, controllers, path in memberships if controller in controllers.split(",")):
                for fields in mounts:
                    if fields[-3] == kind and (version == 2 or "memory" in fields[-1].split(",")):
                        return cls(_lineage(Path(path), root=Path(fields[3]), mount=Path(fields[4])), version)
        return cls((), 2)

    def limit_and_use(self) -> tuple[int | None, int | None]:
        """Of the cgroup with the tightest limit: under SLURM that is an ancestor."""
        limit_file, use_file = (
            ("memory.max", "memory.current")
            if self.version == 2
            else ("memory.limit_in_bytes", "memory.usage_in_bytes")
        )
        limits = [(_number(_read(directory / limit_file)) or _UNLIMITED, directory) for directory in self.directories]
        if not limits:
            return None, None
        limit, directory = min(limits, key=lambda pair: pair[0])
        if limit >= _UNLIMITED:
            return None, _number(_read(self.directories[0] / use_file))
        return limit, _number(_read(directory / use_file))

    def oom_kills(self) -> int | None:
        for directory in self.directories:
            for line in _read(
                directory / ("memory.events" if self.version == 2 else "memory.oom_control")
            ).splitlines():
                if line.startswith("oom_kill "):
                    return _number(line.partition(" ")[2])
        return None


def _lineage(path: Path, root: Path, mount: Path) -> tuple[Path, ...]:
    """A container mounts only its own part of the tree, and may still be told the full path."""
    own = mount / path.relative_to(root) if path.is_relative_to(root) else mount
    own = own if own.is_dir() else mount
    return tuple(directory for directory in (own, *own.parents) if directory.is_relative_to(mount))
