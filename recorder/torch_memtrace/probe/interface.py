"""What the recorder asks of a probe. src/module.cpp implements it, and so does the fallback."""

from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, Protocol

from torch_memtrace.channel.outbox import Outbox


class Probe(Protocol):
    def reset(
        self,
        outbox: Outbox,
        clock_offset_ns: int,
        name_modules: Callable[[list[Any]], None],
        run_periodic_tasks: Callable[[], None],
        at_oom: Callable[[], None],
        scan_heap: Callable[[str], None],
        /,
    ) -> None:
        """Forget everything, and send to the channel of `outbox` from now on.

        `name_modules` is called before an op that runs in a module with no name yet. `run_periodic_tasks` is called on
        the main thread, soon after the writer asks. `at_oom` is called before a failed allocation raises.
        `scan_heap` is called between ops near a peak, with a reason for the method of that name.
        """

    def start(self, allocations: bool, shapes: bool, /) -> None: ...

    def stop(self) -> None: ...

    def stop_allocations(self) -> None: ...

    def catch_up(self) -> None:
        """Send what has not been sent as it happened. Raises if the probe has failed."""

    def wake_at_next_op(self, wake: Callable[[], None] | None, /) -> None:
        """While stopped, call `wake` once, in time to record that op."""

    def notice_region(self, path_type: type[str], /) -> None:
        """This thread's region has changed. It is the value of that type among its context's variables."""

    def step(self) -> None: ...

    def optimizer_depth(self) -> int:
        """How many `Optimizer.step` calls are on this thread's stack."""

    def set_tag(self, tag: str, value: str, /) -> None:
        """Set this thread's caller or group; empty for none."""

    def name_module(self, module: object, places: list[str], /) -> None:
        """Each is a path and the class, on two lines. With several or none, a call is named after its caller."""

    def forget_module(self, address: int, reference: object, /) -> None:
        """A weak reference's callback."""

    def in_eval_mode(self, references: list[Any], /) -> set[int]:
        """The addresses of those modules, given by weak references. It runs at every step, so it calls no Python."""

    def label(self, tensor: int, category: int, owner: int, owned_like: int, /) -> bool:
        """Label a tensor's block, and say if that changed it. Tensors are given as `Labels.key` makes them."""

    def scan_heap(
        self,
        reason: str,
        list_roots: Callable[[], list[list[tuple[bytes, object]]]],
        users_names: set[str],
        types: tuple[type, ...],
        max_objects: int,
        seconds: float,
        /,
    ) -> bool:
        """Record what keeps each block alive. False if that was unsafe, because another thread stayed inside torch.

        The reason `variables` asks only for the variables that keep large blocks, as their usage is recorded with.
        """

    def ends_at_oom(self) -> bool:
        """Whether it has recorded a failed request for GPU memory, and none that succeeded since."""

    def here(self) -> int:
        """The calling thread's site."""

    def on_gc(self, phase: str, info: dict[str, int], /) -> None: ...

    def tensor_bytes(self, tensor: int, /) -> int:
        """By the sizes that are stored in it, which no tracer sees being read; 0 if they are symbolic."""

    def tensor_shape(self, tensor: int, /) -> tuple[str, str, int] | None:
        """Its dtype, its shape as text, and how many elements it has, read in the same way."""

    def has_gradient(self, tensor: int, /) -> bool:
        """Reading `grad` could revive one that another thread is freeing."""

    def code_of(self, thing: object, /) -> list[CodeType]:
        """A code object, a function's or those of a class's own methods, with all that are nested in them."""

    def locals_of(self, frame: FrameType, /) -> list[tuple[str, Any]]:
        """A frame's variables. `f_locals` would keep those that are deleted later alive."""

    def attach_cuda(self) -> bool:
        """Call once the allocator is initialised. False if it reports nothing."""

    def find_contexts(self) -> None:
        """Record the contexts that no watched call created."""

    def uses_cuda(self) -> bool:
        """True once torch has used CUDA, even if only from C++."""
