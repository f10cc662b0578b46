"""Tells the observer which tensors a Triton kernel writes. Its launch bypasses the dispatcher, and names no tensors."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import torch

from memtrace_simulator.job.weights.imports import after_import
from torch_memtrace.common.patching import Function, around, hide_from_compiler

_VALUE = re.compile(r"%[\w.$-]+")
_WRITE = re.compile(r"\btt\.(?:store|atomic_\w+|\w*descriptor_(?:store|scatter|reduce))\b[^%]*(%[\w.$-]+)")
# A pointer that leaves through one of these is not followed, and counts as written.
_PASSES_ON = re.compile(
    r"\b(?:tt\.call|tt\.ptr_to_int|tt\.elementwise_inline_asm|cf\.\w*br|scf\.yield|scf\.condition)\b"
)
_INDUCTORS_INPUTS = ("in_ptr", "arg_")


def install(forget: Callable[[torch.Tensor], None]) -> None:
    def forget_all(arguments: Iterable[object]) -> None:
        for tensor in _tensors_in(arguments):
            forget(tensor)

    def run_kernel(original: Function, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        compiled = original(kernel, *args, **kwargs)
        if compiled is not None and not kwargs.get("warmup"):
            tensors = _tensors_in([*args, *(kwargs.get(name) for name in kernel.arg_names[len(args) :])])
            written = _written_pointers(getattr(compiled, "asm", {}).get("ttir", ""))
            forget_all(
                tensors if len(written) != len(tensors) else [t for t, w in zip(tensors, written, strict=True) if w]
            )
        return compiled

    def run_generated_kernel(original: Function, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        names = [name for name, kind in kernel.triton_meta["signature"].items() if kind != "constexpr"]
        read = [name.startswith(_INDUCTORS_INPUTS) and name not in kernel.mutated_arg_names for name in names]
        forget_all(each for position, each in enumerate(args) if position >= len(read) or not read[position])
        return original(kernel, *args, **kwargs)

    def patch(class_name: str, wrapper: Function, module: ModuleType) -> None:
        hide_from_compiler(wrapper)
        around(getattr(module, class_name), "run")(wrapper)

    after_import("triton.runtime.jit", functools.partial(patch, "JITFunction", run_kernel))
    after_import(
        "torch._inductor.runtime.triton_heuristics", functools.partial(patch, "CachingAutotuner", run_generated_kernel)
    )


def _tensors_in(arguments: Iterable[object]) -> list[torch.Tensor]:
    found = []
    for argument in arguments:
        if isinstance(argument, torch.Tensor):
            found.append(argument)
        elif isinstance(argument, tuple):
            found += _tensors_in(argument)
        elif isinstance(base := getattr(argument, "base", None), torch.Tensor):  # a descriptor, or `reinterpret`
            found.append(base)
    return found


@functools.cache
def _written_pointers(ttir: str) -> list[bool]:
    """For each pointer that a kernel takes, whether its IR may store through it."""
    header, _, body = ttir.partition("tt.func public")[2].partition("\n")
    pointers = re.findall(rf"({_VALUE.pattern}): !tt\.(?:ptr|tensordesc)", header)
    sources: defaultdict[str, set[str]] = defaultdict(set, {pointer: {pointer} for pointer in pointers})
    written: set[str] = set()
    for line in body.splitlines():
        used = {pointer for value in _VALUE.findall(line) for pointer in sources[value]}
        if write := _WRITE.search(line):
            written |= sources[write[1]]
        elif _PASSES_ON.search(line):
            written |= used
        elif not re.search(r"\btt\.\w*load\b", line):
            for value in re.findall(rf"({_VALUE.pattern})(?::\d+)? =", line):
                sources[value] |= used
    return [pointer in written for pointer in pointers]
