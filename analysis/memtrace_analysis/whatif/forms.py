"""What the recorder learnt of blocks: their dtypes and shapes, and what they were computed from."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from memtrace_analysis.engine.database import Database
from torch_memtrace.replay.block_sizes import GRANULE

Shape = tuple[int, ...]
_FORMS = "SELECT * FROM _raw_forms WHERE process_id = $process_id ORDER BY form_id"


class Form(NamedTuple):
    """A row of the table `forms`; see schema.py."""

    form_id: int
    site_id: int
    device: int
    requested: int
    op: str
    dtype: str | None
    shape: Shape | None
    inputs: tuple[Shape, ...]
    sources: tuple[int, ...]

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
            candidates += [(*batch, first[-2], second[-1])] * (first[-1] == second[-2])
            candidates += [(*batch, first[-2], second[-2])] * (first[-1] == second[-1])
    dtypes = [*dtypes_in(inputs), "16-bit", "float32", "bool"]
    for dtype, shape in itertools.product(dtypes, [*candidates, _broadcast(*shapes), *shapes]):
        if 0 <= size - math.prod(shape) * item_bytes(dtype) < GRANULE:
            return f"{dtype}{list(shape)}"
    return None


def _broadcast(*shapes: Shape) -> Shape:
    return tuple(map(max, itertools.zip_longest(*map(reversed, shapes), fillvalue=1)))[::-1]


def load_forms(database: Database, process_id: int) -> dict[int, Form]:
    found = {}
    for row in database.rows(_FORMS, process_id=process_id):
        inputs, shape = shapes_in(row["inputs"]), next(iter(shapes_in(row["shape"])), None)
        sources = tuple(source or 0 for source in [*(row["sources"] or ()), *[0] * len(inputs)][: len(inputs)])
        place = row["form_id"], row["site_id"], row["device"], row["requested_bytes"]
        found[row["form_id"]] = Form(*place, row["op"] or "", row["dtype"], shape, inputs, sources)
    return found


def in_turn(forms: dict[int, Form], device: int, blocks: list[tuple[int, int]]) -> Iterator[Form | None]:
    """The form of each block, given by its site and size.

    One op can make blocks of one size that differ in form, such as the two gradients of a square matrix product.
    They come in the order in which they first did. If some are left out, as a cached cast is, the result is the last.
    """
    by_key: dict[tuple[int, int], dict[object, Form]] = defaultdict(dict)
    for form in forms.values():
        if form.device == device:
            made_from = [forms[source].key if source in forms else min(source, 0) for source in form.sources]
            by_key[form.key].setdefault((form.op, form.shape, form.inputs, *made_from), form)
    known = {key: list(distinct.values()) for key, distinct in by_key.items()}
    for _, group in itertools.groupby(blocks, key=lambda block: block[0]):
        keys = list(group)
        left: dict[tuple[int, int], int] = defaultdict(int)
        for key in keys:
            left[key] += 1
        for key in keys:
            turns = known.get(key)
            yield turns[-left[key] % len(turns)] if turns else None
            left[key] -= 1
