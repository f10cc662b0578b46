"""The TORCH_MEMTRACE variables. A bad value gives one message and the default: it never ends a job."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from torch_memtrace.common.messages import print_once
from torch_memtrace.common.sizes import parse_size
from torch_memtrace.environment import launch

_Value = TypeVar("_Value")
_SMALLEST_CAP = 4_000_000
_RANKS = re.compile(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", re.ASCII)


@dataclass(frozen=True)
class Settings:
    directory: str
    label: str | None
    max_size: int
    ranks: tuple[range, ...] | None
    shapes: bool
    keepers: bool
    packages: tuple[str, ...]
    explain: bool
    problems: tuple[str, ...]

    def records_allocations_of(self, rank: int | None) -> bool:
        return self.ranks is None or rank is None or any(rank in span for span in self.ranks)


def parse_switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("1", "true", "on", "yes", "0", "false", "off", "no", ""):
        raise ValueError("use 1, true, on or yes, or else 0, false, off or no")
    return word in ("1", "true", "on", "yes")


def parse_max_size(text: str) -> int:
    size = parse_size(text)
    if size < _SMALLEST_CAP:
        raise ValueError("the minimum is 4MB")
    return size


def parse_ranks(text: str) -> tuple[range, ...] | None:
    if text.strip().lower() == "all":
        return None
    spans = []
    for part in text.split(","):
        match = _RANKS.fullmatch(part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError("use ranks and ascending ranges such as 0,8-15")
        spans.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(spans)


def parse_packages(text: str) -> tuple[str, ...]:
    """Import names. Hyphens, as in pip's names, are accepted too."""
    names = tuple(name.replace("-", "_") for name in re.split(r"[\s,]+", text) if name)
    if not all(part.isidentifier() for name in names for part in name.split(".")):
        raise ValueError("use the names that you import, such as mylib,other")
    return names


def writable_ancestor(directory: Path) -> Path | None:
    """The directory of runs, or the one in which it would be created. None if a trace cannot be written there."""
    existing = next(path for path in (directory, *directory.parents) if os.path.exists(path))
    return existing if existing.is_dir() and os.access(existing, os.W_OK | os.X_OK) else None


def enabled() -> bool:
    text = os.environ.get("TORCH_MEMTRACE", "")
    try:
        return parse_switch(text)
    except ValueError as error:
        if launch.parent_launch() is None and "RANK" not in os.environ and not launch.is_multiprocessing_child():
            print_once(f"TORCH_MEMTRACE={text!r} is not understood: {error}. Not recording")
        return False


def read() -> Settings:
    problems = []

    def setting(name: str, parse: Callable[[str], _Value], default: str) -> _Value:
        text = os.environ.get(f"TORCH_MEMTRACE_{name}") or default
        try:
            return parse(text)
        except (ValueError, OverflowError) as error:
            problems.append(f"TORCH_MEMTRACE_{name}={text!r} is not understood: {error}. Using {default or 'none'}")
            return parse(default)

    return Settings(
        directory=setting("DIR", os.path.expanduser, "memtrace-runs"),
        label=setting("RUN", str, "") or None,
        max_size=setting("MAX_SIZE", parse_max_size, "1GiB"),
        ranks=setting("RANKS", parse_ranks, "all"),
        shapes=setting("SHAPES", parse_switch, "off"),
        keepers=setting("KEEPERS", parse_switch, "on"),
        packages=setting("PACKAGES", parse_packages, ""),
        explain=setting("EXPLAIN", parse_switch, "on"),
        problems=tuple(problems),
    )
