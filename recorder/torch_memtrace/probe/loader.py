"""Gives the process its one probe: the native one if it can be had, else the fallback."""

import functools
import importlib.machinery
import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import torch

from torch_memtrace.common.guarding import belongs_to_job
from torch_memtrace.environment.user_code import OWN_DIRECTORIES
from torch_memtrace.probe import cache
from torch_memtrace.probe.interface import Probe
from torch_memtrace.probe.known_frames import KNOWN_FRAMES
from torch_memtrace.probe.support import ProbeUnavailable, require_support

_NO_HOOK = "this build of torch lacks the hook that it needs"


@dataclass(frozen=True)
class Loaded:
    probe: Probe
    mode: str
    missing: dict[str, str]
    messages: list[str]


@functools.cache
def load_probe() -> Loaded:
    messages: list[str] = []
    try:
        require_support()
        probe, absent = install(cache.built_probe(messages))
        return Loaded(probe, "native", dict.fromkeys(absent, _NO_HOOK), messages)
    except (ProbeUnavailable, ImportError, OSError) as error:
        if belongs_to_job(error):
            raise
        from torch_memtrace.probe.fallback.probe import MISSING, FallbackProbe

        messages.append(f"recording in fallback mode, without ops, modules or CPU tensors: {error}")
        return Loaded(FallbackProbe(), "fallback", MISSING, messages)


def install(library: Path) -> tuple[Probe, tuple[str, ...]]:
    """Load the library for good, since torch's hooks cannot be removed. Also says what it could not attach to."""
    loader = importlib.machinery.ExtensionFileLoader("_memtrace_probe", str(library))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(loader.name, loader, origin=str(library)))
    absent = module.install(torch.nn.Module, torch._C.TensorBase, torch._C.StorageBase, OWN_DIRECTORIES, KNOWN_FRAMES)
    return cast(Probe, module), absent
