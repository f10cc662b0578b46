"""Looks ahead in the training loop's DataLoader, and gives the loop the largest batches in place of the next ones.

A loader is taken to be the training loop's when one pass over it spans an optimizer step. Others are left alone.
"""

import copy
import time
import weakref
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import dataloader

from memtrace_simulator import protocol
from memtrace_simulator.job.batch_sizes import Largest, Sizes, is_on_gpu, shape_of_largest, sizes_of
from torch_memtrace.common.patching import Function, around
from torch_memtrace.environment.user_code import calling_line

_LOOK_AHEAD_S = 10
_MOST_BATCHES = 4  # to run, where none is the largest in every respect
_STEPS_TO_SETTLE = 2  # a trainer may have fetched a batch in advance

finished_steps = 0


@dataclass
class _Pass:
    """One iterator over a loader."""

    fetch: Function
    place: tuple[str | None, int | None]
    first_step: int
    first_sizes: Sizes | None = None
    largest_run: Sizes = field(default_factory=dict)
    varies: bool = False
    uses_gpu: bool = False  # then reading ahead would change the peak
    replacements: list[Any] | None = None  # once it has looked ahead
    owed: int = 0  # how many batches it took then, and has yet to replace
    is_complete: bool = False

    def note(self, sizes: Sizes) -> None:
        self.first_sizes = self.first_sizes or sizes
        self.varies |= sizes != self.first_sizes


_passes: weakref.WeakKeyDictionary[Any, _Pass] = weakref.WeakKeyDictionary()


def install() -> None:
    if not protocol.plan().steps:
        return

    @around(dataloader._BaseDataLoaderIter, "_reset")
    def begin_again(original: Function, iterator: Any, *args: Any, **kwargs: Any) -> None:
        _passes.pop(iterator, None)  # persistent workers keep their iterator
        original(iterator, *args, **kwargs)

    @around(dataloader._BaseDataLoaderIter, "__next__")
    def next_batch(original: Function, iterator: Any) -> Any:
        if iterator not in _passes:
            _passes[iterator] = _Pass(original, calling_line(), finished_steps)
        current = _passes[iterator]
        if current.replacements is None and finished_steps > current.first_step:
            _look_ahead(iterator, current, will_run=True)
        if current.replacements and current.owed:
            current.owed -= 1
            current.replacements.append(current.replacements.pop(0))
            return copy.deepcopy(current.replacements[-1])  # a loop may change its batch
        if current.is_complete:
            raise StopIteration
        batch = original(iterator)
        current.note(sizes := sizes_of(batch))
        current.uses_gpu |= is_on_gpu(batch)
        current.largest_run |= {key: size for key, size in sizes.items() if size > current.largest_run.get(key, 0)}
        return batch


def report_those_not_run() -> None:
    """At the last step, for the passes that began in it."""
    for iterator, current in list(_passes.items()):
        if current.replacements is None and current.first_step == finished_steps - 1:
            _look_ahead(iterator, current, will_run=False)


def _look_ahead(iterator: Any, current: _Pass, will_run: bool) -> None:
    """Reads the rest of the pass, or as much as time allows."""
    largest, deadline = Largest(), time.monotonic() + _LOOK_AHEAD_S
    try:
        while time.monotonic() < deadline and not current.uses_gpu:
            batch = current.fetch(iterator)
            current.note(sizes := sizes_of(batch))
            current.owed += 1
            largest.add(sizes, batch)
    except StopIteration:
        current.is_complete = True
    ran, found = current.largest_run, largest.batches()
    larger = [(sizes, batch) for sizes, batch in found if any(size > ran.get(key, 0) for key, size in sizes.items())]
    current.replacements = [batch for _, batch in larger[:_MOST_BATCHES] or found[:1]]
    protocol.report(
        "loader",
        file=current.place[0],
        line=current.place[1],
        batches=iterator._num_yielded,
        is_complete=current.is_complete,
        varies=current.varies,
        largest=shape_of_largest(larger[0][0]) if larger else None,
        largest_ran=will_run or not larger,
        last_step=finished_steps + len(current.replacements) + _STEPS_TO_SETTLE if larger and will_run else 0,
    )
