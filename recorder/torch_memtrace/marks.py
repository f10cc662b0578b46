"""What a program can tell the recorder. Both cost nothing when it is off, and are invisible to torch.compile."""

import threading

import torch

from torch_memtrace import state

_regions = threading.local()


def step() -> None:
    if not torch.compiler.is_compiling() and state.recorder is not None:
        state.recorder.counts_optimizer_steps = False
        state.recorder.finish_step()


class Region:
    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        if not torch.compiler.is_compiling():
            _set_regions((*getattr(_regions, "open", ()), str(self._name)))

    def __exit__(self, *exception: object) -> None:
        if not torch.compiler.is_compiling():
            _set_regions(getattr(_regions, "open", ())[:-1])


def _set_regions(names: tuple[str, ...]) -> None:
    _regions.open = names
    if state.last_probe is not None:
        state.last_probe.set_tag("region", "/".join(names))
