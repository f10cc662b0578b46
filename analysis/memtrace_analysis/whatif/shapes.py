"""The dtypes and shapes that were recorded for blocks, and what they were computed from."""

import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from memtrace_analysis.engine.database import Database
from torch_memtrace.replay.block_sizes import GRANULE

Shape = tuple[int, ...]
MOST_INPUTS = 6  # that are recorded of an op
_FORMS = """SELECT * FROM _raw_forms LEFT JOIN _raw_form_layouts USING (process_id, form_id)
WHERE process_id = $process_id ORDER BY form_id"""


class Layout(NamedTuple):
    shape: Shape
    strides: Shape  # in bytes


class TensorInfo(NamedTuple):
    """A row of the stored table `forms`; see schema.py."""

    tensor_id: int
    site_id: int
    device: int
    requested: int
    op: str
    dtype: str | None
    shape: Shape | None
    inputs: tuple[Shape, ...]
    sources: tuple[int, ...]
    layouts: tuple[Layout | None, ...]  # of the block as its op returned it, then of each input; () in an older trace

    @property
    def key(self) -> tuple[int, int]:
        return self.site_id, self.requested


@functools.lru_cache(4096)
def shapes_in(text: str | None) -> tuple[Shape, ...]:
    return tuple(tuple(map(int, re.findall(r"[0-9]{1,18}", sizes))) for sizes in re.findall(r"\[(.*?)\]", text or ""))


def dtypes_in(text: str | None) -> list[str]:
    return re.findall(r"(\w+)\[", text or "")


def item_bytes(dtype: str) -> int:
    bits = re.search(r"[0-9]{1,3}", dtype)
    return max(int(bits[0]) // 8, 1) if bits else 1


def result_of(inputs: str, wanted: str | None, size: int) -> str | None:
    """The dtype and shape of a failed request, if broadcasting or multiplying the op's inputs explains its size."""
    shapes, candidates = shapes_in(inputs), list(shapes_in(wanted))
    for first, second in itertools.combinations(shapes, 2):
        if len(first) > 1 and len(second) > 1:
            batch = _broadcast(first[:-2], second[:-2])
            if first[-1] == second[-2]:
                candidates.append((*batch, first[-2], second[-1]))
            if first[-1] == second[-1]:
                candidates.append((*batch, first[-2], second[-2]))
    dtypes = [*dtypes_in(inputs), "16-bit", "float32", "bool"]
    for dtype, shape in itertools.product(dtypes, [*candidates, _broadcast(*shapes), *shapes]):
        if 0 <= size - math.prod(shape) * item_bytes(dtype) < GRANULE:
            return f"{dtype}{list(shape)}"
    return None


def _broadcast(*shapes: Shape) -> Shape:
    return tuple(map(max, itertools.zip_longest(*map(reversed, shapes), fillvalue=1)))[::-1]


def load_tensors(database: Database, process_id: int) -> dict[int, TensorInfo]:
    found = {}
    for row in database.rows(_FORMS, process_id=process_id):
        inputs, shape = shapes_in(row["inputs"]), next(iter(shapes_in(row["shape"])), None)
        sources = tuple(source or 0 for source in [*(row["sources"] or ()), *[0] * len(inputs)][: len(inputs)])
        identity = row["form_id"], row["site_id"], row["device"], row["requested_bytes"]
        layouts = _layouts(row["result"], row["inputs"], row["strides"])
        found[row["form_id"]] = TensorInfo(*identity, row["op"] or "", row["dtype"], shape, inputs, sources, layouts)
    return found


@functools.lru_cache(4096)
def _layouts(result: str | None, inputs: str | None, strides: str | None) -> tuple[Layout | None, ...]:
    text = f"{result or 'none[]'}, {inputs or ''}"
    dtypes, shapes, steps = dtypes_in(text), shapes_in(text), shapes_in(strides)
    if not len(dtypes) == len(shapes) == len(steps) == len(shapes_in(inputs)) + 1:
        return ()
    return tuple(
        Layout(shape, tuple(step * item_bytes(dtype) for step in own))
        if dtype != "none" and len(shape) == len(own) and all(shape)
        else None
        for dtype, shape, own in zip(dtypes, shapes, steps, strict=True)
    )


def match_blocks(
    tensors: dict[int, TensorInfo], device: int, blocks: list[tuple[int, int]]
) -> Iterator[TensorInfo | None]:
    """The TensorInfo of each block, given by its call site and size.

    One op can make blocks of one size with different shapes or inputs, such as the two gradients of a square matrix
    product. They keep the order in which they first appeared. If some are left out, as a cached cast is, the op's
    result is the last.
    """
    by_key: dict[tuple[int, int], dict[object, TensorInfo]] = defaultdict(dict)
    for tensor in tensors.values():
        if tensor.device == device:
            made_from = [tensors[source].key if source in tensors else min(source, 0) for source in tensor.sources]
            by_key[tensor.key].setdefault((tensor.op, tensor.shape, tensor.inputs, tensor.layouts, *made_from), tensor)
    known = {key: list(distinct.values()) for key, distinct in by_key.items()}
    for _, group in itertools.groupby(blocks, key=lambda block: block[0]):
        keys = list(group)
        left = Counter(keys)
        for key in keys:
            candidates = known.get(key)
            yield candidates[-left[key] % len(candidates)] if candidates else None
            left[key] -= 1
