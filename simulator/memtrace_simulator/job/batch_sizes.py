"""Measures a batch of any structure, and finds the largest among many."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_DEEPEST = 6  # of nested containers
_LONGEST_RECORD = 6  # such as (inputs, labels). A longer list holds samples
_ELEMENTS = -1
Path = tuple[object, ...]
Sizes = dict[tuple[Path, int], int]  # by the place in the batch, and the dimension or _ELEMENTS


def sizes_of(batch: Any) -> Sizes:
    """The members of a list, such as a detector's images, count together: by their sum and their longest sides."""
    sizes: Sizes = {}
    for path, shape, _ in _shapes(batch, ()):
        sizes[path, _ELEMENTS] = sizes.get((path, _ELEMENTS), 0) + math.prod(shape)
        for dimension, length in enumerate(shape):
            sizes[path, dimension] = max(sizes.get((path, dimension), 0), length)
    return sizes


def is_on_gpu(batch: Any) -> bool:
    return any(getattr(value, "is_cuda", False) for _, _, value in _shapes(batch, ()))


def shape_of_largest(sizes: Sizes) -> list[int]:
    path, _ = max(sizes, key=sizes.__getitem__)
    return [length for (place, dimension), length in sizes.items() if place == path and dimension != _ELEMENTS]


class Largest:
    """Keeps the largest batch in each respect: a long source and a long target need not come together."""

    def __init__(self) -> None:
        self._best: dict[object, tuple[tuple[int, int], Sizes, Any]] = {}

    def add(self, sizes: Sizes, batch: Any) -> None:
        total = sum(sizes.values())
        for key, size in [(None, total), *sizes.items()]:
            if key not in self._best or (size, total) > self._best[key][0]:
                self._best[key] = (size, total), sizes, batch

    def batches(self) -> list[tuple[Sizes, Any]]:
        """Largest first."""
        distinct = {id(sizes): (sizes, batch) for _, sizes, batch in self._best.values()}
        return sorted(distinct.values(), key=lambda each: -sum(each[0].values()))


def _shapes(value: Any, path: Path) -> Iterator[tuple[Path, Sequence[int], object]]:
    if len(path) > _DEEPEST or isinstance(value, int | float | None):
        return
    if isinstance(value, str | bytes):
        yield path, [len(value)], value
    elif getattr(value, "is_nested", False):
        yield path, [value.numel()], value
    elif isinstance(shape := getattr(value, "shape", None), tuple):
        yield path, shape, value
    elif isinstance(value, list | tuple):
        yield (*path, len), [len(value)], value
        is_record = not path and len(value) <= _LONGEST_RECORD
        for index, member in enumerate(value):
            yield from _shapes(member, (*path, index if is_record else None))
    else:
        for name, member in (value if isinstance(value, Mapping) else getattr(value, "__dict__", {})).items():
            yield from _shapes(member, (*path, name))
