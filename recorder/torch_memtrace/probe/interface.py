"""What the recorder asks of a probe. src/module.cpp implements it, and so does the fallback."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

# table, whether it is a checkpoint that opens a file, device, rows, checksum, columns
Batch = tuple[str, bool, int, int, int, memoryview]
# rows of other tables, batches, last seq, step, events dropped so far, whether more is waiting
Drained = tuple[Sequence[tuple[str, Sequence[Any]]], Sequence[Batch], int, int, int, bool]


class Probe(Protocol):
    def reset(self, clock_offset_ns: int, name_modules: Callable[[list[Any]], None], /) -> None:
        """Forget everything. `name_modules` is called before an op that runs in a module with no name yet."""

    def start(self, allocations: bool, shapes: bool, /) -> None: ...

    def stop(self) -> None: ...

    def stop_allocations(self) -> None: ...

    def stop_defining_stacks(self) -> None: ...

    def drain(self, wait_s: float, /) -> Drained:
        """Wait until there is urgent work or the time is up. Batches last until the next call."""

    def wake(self) -> None:
        """End the wait in `drain`."""

    def checkpoint(self) -> None:
        """Queue a checkpoint, which will open a new event file."""

    def step(self) -> None: ...

    def optimizer_depth(self) -> int:
        """How many `Optimizer.step` calls are on this thread's stack."""

    def set_tag(self, tag: str, value: str, /) -> None:
        """Set this thread's region, caller or group; empty for none."""

    def name_module(self, module: object, name: str, /) -> None:
        """`name` is the path and the class, on two lines."""

    def forget_module(self, address: int, reference: object, /) -> None:
        """A weak reference's callback."""

    def label(self, tensor: int, category: int, owner: int, owned_like: int, /) -> bool:
        """Label a tensor's block, and say if that changed it. Tensors are given as `Labels.key` makes them."""

    def here(self) -> int:
        """The calling thread's site."""

    def on_gc(self, phase: str, info: dict[str, int], /) -> None: ...

    def cpu_bytes(self) -> int | None: ...

    def attach_cuda(self) -> bool:
        """Call once the allocator is initialised. False if it reports nothing."""

    def find_contexts(self) -> None:
        """Record the contexts that no watched call created."""

    def uses_cuda(self) -> bool:
        """True once torch has used CUDA, even if only from C++."""
