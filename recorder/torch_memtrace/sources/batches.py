"""Each DataLoader's batch size and the shapes of its first batch, from which a prediction follows the batch."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import dataloader

from torch_memtrace import state
from torch_memtrace.common.introspection import attributes, field, is_a, stored
from torch_memtrace.common.patching import Function, around
from torch_memtrace.environment.user_code import calling_line
from torch_memtrace.recording import Recording

_DEEPEST, _WIDEST, _MOST_TENSORS = 3, 16, 32  # of a batch's nested containers


def install() -> None:
    @around(dataloader._BaseDataLoaderIter, "__next__")
    def next_batch(original: Function, iterator: Any) -> Any:
        batch = original(iterator)
        if (recorder := state.recorder) and stored(iterator, "_num_yielded") == 1:
            with recorder.guard("loaders"):
                _note(recorder, iterator, batch)
        return batch


def _note(recorder: Recording, iterator: object, batch: object) -> None:
    size = stored(stored(iterator, "_index_sampler"), "batch_size")
    if type(size) is not int or recorder.mode != "native":
        return
    file, line = calling_line()
    entry = {"size": size, "file": file, "line": line}
    if not any(entry.items() <= known.items() for known in recorder.outbox.facts.get("batches", ())):
        tensors = itertools.islice(_tensors(batch, size), _MOST_TENSORS)
        forms = filter(None, (recorder.probe.tensor_shape(field(tensor, "_cdata")) for tensor in tensors))
        shapes = list(map(json.loads, dict.fromkeys(shape for _, shape, _ in forms)))
        recorder.outbox.list_fact("batches", entry | {"shapes": shapes, "step": recorder.steps})


def _tensors(value: Any, size: int, depth: int = _DEEPEST) -> Iterator[object]:
    if is_a(value, torch.Tensor):
        yield value
    elif depth:
        for member in itertools.islice(_members(value, size), _WIDEST):
            yield from _tensors(member, size, depth - 1)


def _members(value: Any, size: int) -> Iterable[object]:
    """A list as long as the batch may hold single samples, whose shapes say nothing about the batch."""
    kinds: tuple[Any, ...] = list, tuple
    for kind in kinds:
        if is_a(value, kind):
            return () if kind.__len__(value) == size else list(itertools.islice(kind.__iter__(value), _WIDEST))
    if is_a(value, dict):
        return list(dict.values(value))
    return list(attributes(value).values()) if stored(value, "__dict__") is not None else ()
