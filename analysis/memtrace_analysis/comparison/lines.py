"""Find, for each allocating line of one run, the line that it has become in another.

A trace holds no source text, so lines are known by their file's name, their function, their ops and modules, and
their order. Line numbers only break ties.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

_LARGEST_ALIGNMENT = 250_000  # pairs of lines in one function


@dataclass(frozen=True)
class Line:
    file: str
    line: int
    function: str
    ops: frozenset[str]
    modules: frozenset[str]
    largest_bytes: int

    @property
    def file_name(self) -> str:
        return re.split(r"[/\\]", self.file)[-1]


def match_lines(a: Sequence[Line], b: Sequence[Line]) -> dict[Line, Line]:
    """Each pass takes what the stricter ones left: later ones allow for a renamed file or function, or a swap."""
    shared_files = {line.file_name for line in a} & {line.file_name for line in b}

    def renamed(line: Line) -> str:
        return line.file_name if line.file_name in shared_files else ""

    passes: list[Callable[[Line], Hashable]] = [
        lambda line: (line.file, line.function),
        lambda line: (tuple(re.split(r"[/\\]", line.file)[-2:]), line.function),
        lambda line: (renamed(line), line.function),
        lambda line: (renamed(line), line.function, line.ops, line.modules),
        lambda line: (renamed(line), line.ops, line.modules),
        lambda line: (line.function, line.ops, line.modules),
    ]
    matched: dict[Line, Line] = {}
    for key in passes:
        taken = set(matched.values())
        groups: dict[Hashable, tuple[list[Line], list[Line]]] = defaultdict(lambda: ([], []))
        for side, lines in enumerate(([x for x in a if x not in matched], [y for y in b if y not in taken])):
            for line in sorted(lines, key=lambda line: (line.file, line.line)):
                groups[key(line)][side].append(line)
        for old, new in groups.values():
            matched.update(_aligned(old, new))
    return matched


def _aligned(old: list[Line], new: list[Line]) -> Iterator[tuple[Line, Line]]:
    """The pairing that keeps both orders and is the most similar."""
    if len(old) * len(new) > _LARGEST_ALIGNMENT:
        yield from ((x, y) for x, y in zip(old, new, strict=False) if x.ops == y.ops)
        return
    best = [[0.0] * (len(new) + 1) for _ in range(len(old) + 1)]
    for i in reversed(range(len(old))):
        for j in reversed(range(len(new))):
            best[i][j] = max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + _similarity(old, i, new, j))
    i = j = 0
    while i < len(old) and j < len(new):
        similarity = _similarity(old, i, new, j)
        if similarity and best[i][j] == best[i + 1][j + 1] + similarity:
            yield old[i], new[j]
            i, j = i + 1, j + 1
        elif best[i][j] == best[i + 1][j]:
            i += 1
        else:
            j += 1


def _similarity(old: list[Line], i: int, new: list[Line], j: int) -> float:
    x, y = old[i], new[j]
    ops = _overlap(x.ops, y.ops) if "" not in x.ops | y.ops else max(_overlap(x.ops, y.ops), 0.5)  # "" is unknown
    if not ops:
        return 0
    same_spacing = sum(
        0 <= i + step < len(old)
        and 0 <= j + step < len(new)
        and old[i + step].line - x.line == new[j + step].line - y.line
        for step in (-1, 1)
    )
    same_size = x.largest_bytes == y.largest_bytes
    return 2 * ops + _overlap(x.modules, y.modules) + same_size + 0.125 * same_spacing + 0.0625 * (x.line == y.line)


def _overlap(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / len(first | second)
