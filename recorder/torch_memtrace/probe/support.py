"""Which installations the probe can be built for. The simulator's launcher uses it too, without importing torch."""

import importlib.util
import re
import sys
import sysconfig
from pathlib import Path

SOURCES = Path(__file__).with_name("src")
TORCH_DIRECTORY = Path(getattr(importlib.util.find_spec("torch"), "origin", None) or "/torch/is/missing").parent
OLDEST_TORCH = (2, 7)
OLDEST_PYTHON, NEWEST_PYTHON = (3, 10), (3, 14)


class ProbeUnavailable(Exception):
    """Why there is no probe, and how to get one."""


def torch_build(name: str) -> str | None:
    """A field of `torch.version`, such as `cuda`. None if it has no value, or if there is no torch."""
    file = TORCH_DIRECTORY / "version.py"
    field = re.search(rf"^{name}\b.*= ['\"](.*)['\"]$", file.read_text() if file.exists() else "", re.MULTILINE)
    return field[1] if field else None


def torch_release() -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", torch_build("__version__") or "")[:2])


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def require_support() -> None:
    """A newer torch is judged by the self-test. No test could try every way to misread a newer Python's frames."""
    if torch_release() < OLDEST_TORCH:
        raise ProbeUnavailable(f"torch {dotted(torch_release())} is not supported; use {dotted(OLDEST_TORCH)} or later")
    if not OLDEST_PYTHON <= sys.version_info[:2] <= NEWEST_PYTHON:
        remedy = f"use {dotted(OLDEST_PYTHON)} to {dotted(NEWEST_PYTHON)}, or a newer memtrace"
        raise ProbeUnavailable(f"Python {dotted(sys.version_info[:2])} is not supported; {remedy}")
    if sys.platform != "linux" or sys.implementation.name != "cpython" or "t" in sys.abiflags:
        raise ProbeUnavailable(f"the probe needs Linux and CPython with the GIL, not {sysconfig.get_platform()}")
    if torch_build("hip"):
        raise ProbeUnavailable("the probe needs a CUDA or CPU build of torch, not ROCm")
