"""Which installations the probe can be built for."""

import re
import sys
import sysconfig
from pathlib import Path

import torch

SOURCES = Path(__file__).with_name("src")
OLDEST_TORCH, NEWEST_TORCH = (2, 9), (2, 14)
OLDEST_PYTHON, NEWEST_PYTHON = (3, 10), (3, 14)


class ProbeUnavailable(Exception):
    """Why there is no probe, and how to get one."""


def torch_release() -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", torch.__version__)[:2])


def require_support() -> None:
    """The probe reads structures that are private to torch and CPython, so it runs only where it has been tried."""
    for name, have, oldest, newest in [
        ("torch", torch_release(), OLDEST_TORCH, NEWEST_TORCH),
        ("Python", tuple(sys.version_info[:2]), OLDEST_PYTHON, NEWEST_PYTHON),
    ]:
        if not oldest <= have <= newest:
            versions = [".".join(map(str, version)) for version in (have, oldest, newest)]
            raise ProbeUnavailable(
                f"{name} {versions[0]} is not supported; use {versions[1]} to {versions[2]}, or a newer memtrace"
            )
    if sys.platform != "linux" or sys.implementation.name != "cpython" or "t" in sys.abiflags:
        raise ProbeUnavailable(f"the probe needs Linux and CPython with the GIL, not {sysconfig.get_platform()}")
    if torch.version.hip:
        raise ProbeUnavailable("the probe needs a CUDA or CPU build of torch, not ROCm")
