"""Sentences for the user on how a command is protected, and on what that kept it from doing."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from memtrace_simulator.isolation.launch import Launched

_FILES = {
    "overlay": "Writes go to a temporary overlay that is thrown away",
    "landlock": "Writes are denied with Landlock",
    "open": "Writes are allowed",
}
_NETWORK = {
    "namespace": "the command has its own network, from which it can only read the model hub",
    "seccomp": "connections are refused with seccomp, except to read the model hub",
    "open": "the network is open",
}
_NOISE = {"__pycache__", ".cache", ".locks", ".triton", ".nv"}
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "TORCH_HOME")
_LISTED = 4


def protection(launched: Launched) -> str:
    reason = launched.why_no_overlay or launched.why_no_namespaces
    return f"{_FILES[launched.files]}, and {_NETWORK[launched.network]}{f' ({reason})' if reason else ''}."


def thrown_away(changed: list[Path]) -> list[str]:
    working = Path.cwd()
    names = [tempfile.gettempdir(), "/tmp", "/var/tmp", *filter(None, map(os.environ.get, _CACHE_VARIABLES))]
    temporary = [Path(name).resolve() for name in names]

    def is_noise(path: Path) -> bool:
        if path.is_relative_to(working):
            inside = (directory for directory in temporary if working in directory.parents)
            return not _NOISE.isdisjoint(path.relative_to(working).parts) or any(map(path.is_relative_to, inside))
        is_temporary = not _NOISE.isdisjoint(path.parts) or any(map(path.is_relative_to, temporary))
        return path.suffix in (".pyc", ".lock") or (is_temporary and not os.path.isfile(path))

    # The user's existing files come first, then new ones in the working directory.
    paths = [path for path in changed if not is_noise(path)]
    paths.sort(key=lambda path: (not os.path.lexists(path), not path.is_relative_to(working)))
    if not paths:
        return []
    listed = _listing(str(path.relative_to(working) if path.is_relative_to(working) else path) for path in paths)
    return [f"The command's changes to {len(paths):,} file{'s' * (len(paths) > 1)} were thrown away: {listed}."]


def writes_denied(launched: Launched) -> list[str]:
    return [
        f"All writes to your files were denied, since they could not go to an overlay ({launched.why_no_overlay}). "
        'If the command failed with "Permission denied", have it write under $TMPDIR, or pass --allow-writes.'
    ]


def blocked(targets: list[str]) -> list[str]:
    return [f"Network access was blocked: {_listing(targets)}. --allow-network lifts this."] if targets else []


def _listing(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - _LISTED
    return ", ".join(distinct[:_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
