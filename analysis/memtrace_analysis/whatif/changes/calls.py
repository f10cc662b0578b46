"""Find the calls of chosen modules among a history's blocks."""

import fnmatch
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from memtrace_analysis.text.words import module_pattern, rooted
from memtrace_analysis.whatif.history import Block, History

_MOSTLY = 0.75  # of a stage's activations, for its blocks to stand for it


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
    return _patterns(numbered(_paths(history)))


def trained_blocks(history: History) -> list[str]:
    """Patterns for what libraries checkpoint: the layers, or the blocks of a layer that is mostly a list of them."""
    classes = {site.module: site.module_class for site in history.sites.values()}
    sizes, paths = Counter[str](), _paths(history)
    for block in history.blocks:
        if block.site.builds_graph and block.site.module in paths and block.site.phase == "forward":
            sizes.update(dict.fromkeys(prefixes(block.site.module or ""), block.requested))
    found = set()
    for outer in numbered(sizes):
        inside = [path.removeprefix(f"{outer}.") for path in sizes if path.startswith(f"{outer}.")]
        inner = {f"{outer}.{own}" for own in numbered(inside) if any(path.startswith(f"{own}.") for path in inside)}
        kinds = Counter(classes.get(path) or frozenset(_children(path, sizes)) for path in inner)
        is_stage = max(kinds.values(), default=0) > 1 and sum(map(sizes.__getitem__, inner)) > _MOSTLY * sizes[outer]
        found |= inner if is_stage else {outer}
    return _patterns(found)


def _children(module: str, paths: Iterable[str]) -> Iterator[str]:
    return (path.removeprefix(module) for path in paths if path.startswith(f"{module}."))


def _patterns(paths: set[str]) -> list[str]:
    counts = Counter(map(module_pattern, sorted(paths)))
    return [pattern for pattern, count in counts.items() if count > 1]


def matching(history: History, patterns: Iterable[str]) -> dict[str, str]:
    """For each module's path, the outermost module around it that a pattern names, by its path's end or its class."""
    classes = {site.module: site.module_class for site in history.sites.values()}
    expression = re.compile("|".join(rf"(?:.*\.)?{fnmatch.translate(pattern)}" for pattern in patterns) or "(?!)")
    wanted, found = set(patterns), {}
    for path in _paths(history):
        named = (each for each in prefixes(path) if expression.match(rooted(each)) or classes.get(each) in wanted)
        if outermost := next(named, None):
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
