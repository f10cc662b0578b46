"""The loop and the branch around each of the user's lines that leads to a collective. They explain a mismatch."""

import ast
import functools
import os
import re
from collections.abc import Iterator, Sequence

from torch_memtrace.writing.batches import Row

_LARGEST_FILE_BYTES = 1 << 20
_NAMES_A_RANK = re.compile(r"rank|main_process|is_main|master|process_index|(?:process|global)_zero", re.IGNORECASE)
_Span = tuple[int, int]


class Statements:
    def __init__(self) -> None:
        self._undescribed: dict[int, tuple[str, int]] = {}

    def add_frame(self, frame_id: int, file: str, line: int | None, is_user: bool) -> None:
        if is_user and line:
            self._undescribed[frame_id] = file, line

    def describe(self, stack: Sequence[int]) -> Iterator[Row]:
        for frame_id in stack:
            if (place := self._undescribed.pop(frame_id, None)) and (tree := _parsed(place[0])):
                yield frame_id, *around(tree, place[1])


@functools.lru_cache(maxsize=4)
def _parsed(file: str) -> ast.AST | None:
    try:
        if not os.path.isfile(file) or os.path.getsize(file) > _LARGEST_FILE_BYTES:
            return None
        with open(file, "rb") as source:
            return ast.parse(source.read())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


def around(tree: ast.AST, line: int) -> Row:
    """The columns of the table `statements` after the first."""
    loop: _Span | tuple[None, None] = None, None
    branch: tuple[int, int, int, bool] | tuple[None, None, None, None] = None, None, None, None
    for node, (first, last) in _enclosing(tree, line):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            loop, branch = (None, None), (None, None, None, None)
        elif isinstance(node, ast.For | ast.AsyncFor | ast.While):
            loop = node.lineno, last
        elif isinstance(node, ast.If | ast.ExceptHandler):
            condition = ast.unparse(node.test) if isinstance(node, ast.If) else ""
            names_rank = bool(_NAMES_A_RANK.search(condition))
            if "__name__" not in condition and (names_rank or not branch[3]):
                branch = node.lineno, first, last, names_rank
    return *loop, *branch


def _enclosing(node: ast.AST, line: int) -> Iterator[tuple[ast.AST, _Span]]:
    """From the outside in, each statement that decides whether the line runs, and the lines that it decides on."""
    for name in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, name, None)
        if not isinstance(block, list) or not block or not _span(block[0])[0] <= line <= _span(block[-1])[1]:
            continue
        last = _span(block[-1])[1]
        yield node, (_span(block[0])[0], last)
        for child in block:
            begins, ends = _span(child)
            if begins <= line <= ends:
                yield from _enclosing(child, line)
            elif ends < line and isinstance(child, ast.If) and isinstance(child.body[-1], ast.Continue | ast.Return):
                yield child, (ends + 1, last)


def _span(node: ast.AST) -> _Span:
    if isinstance(node, ast.match_case):
        return node.pattern.lineno, _span(node.body[-1])[1]
    return node.lineno, node.end_lineno  # type: ignore[attr-defined]
