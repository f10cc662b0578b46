"""Find the calls of chosen modules among a history's blocks."""

import fnmatch
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from memtrace_analysis.whatif.history import Block, History


@dataclass(eq=False)
class Call:
    """The blocks of one forward or backward pass through a module, with those of the modules inside it."""

    module: str
    phase: str
    blocks: list[Block] = field(default_factory=list)

    @property
    def start(self) -> float:
        return self.blocks[0].born

    @property
    def end(self) -> float:
        return self.blocks[-1].born


def numbered(paths: Iterable[str | None]) -> set[str]:
    """Each path up to its first number, such as model.layers.3"""
    return {match[0] for path in paths if (match := re.match(r"(?:[^.]+\.)*?[0-9]+(?=\.|$)", path or ""))}


def repeated_patterns(history: History) -> list[str]:
    """The outermost numbered modules, such as model.layers.*"""
    counts = Counter(path.rstrip("0123456789") + "*" for path in sorted(numbered(_paths(history))))
    return [pattern for pattern, count in counts.items() if count > 1]


def matching(history: History, patterns: Iterable[str]) -> dict[str, str]:
    """For each module's path, the outermost module around it that a pattern names, by its path's end or its class."""
    classes = {site.module: site.module_class for site in history.sites.values()}
    expression = re.compile("|".join(rf"(?:.*\.)?{fnmatch.translate(pattern)}" for pattern in patterns) or "(?!)")
    wanted, found = set(patterns), {}
    for path in _paths(history):
        if outermost := next((p for p in prefixes(path) if expression.match(p) or classes.get(p) in wanted), None):
            found[path] = outermost
    return found


def prefixes(path: str) -> list[str]:
    """A dotted path's prefixes, and then itself."""
    parts = path.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


def calls_of(history: History, units: dict[str, str]) -> list[Call]:
    """In order. A call lasts until another begins, or the phase changes."""
    calls: list[Call] = []
    is_open = False
    for block in history.blocks:
        site = block.site
        is_open = is_open and site.phase == calls[-1].phase
        unit = units.get(site.module or "")
        if unit is not None and site.phase in ("forward", "backward"):
            if not is_open or calls[-1].module != unit:
                calls.append(Call(unit, site.phase))
            calls[-1].blocks.append(block)
            is_open = True
    return calls


def _paths(history: History) -> set[str]:
    """The root is left out. It is named by its class."""
    return {site.module for site in history.sites.values() if site.module and site.module != site.module_class}
