"""NVML, which counts what nvidia-smi shows. Any call may be denied or unsupported, and then gives None."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

try:
    import pynvml
except Exception:  # another package's module of that name can fail in any way
    pynvml = None


@dataclass(frozen=True)
class Gpu:
    handle: Any
    index: int  # among those that this process may open
    uuid: str
    minor_number: int | None


@dataclass(frozen=True)
class Usage:
    total_bytes: int | None
    used_bytes: int | None
    driver_bytes: int | None
    by_pid: dict[int, int | None] | None


def _ask(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        answer = function(*arguments)
    except pynvml.NVMLError:
        return None
    return answer.decode() if isinstance(answer, bytes) else answer


@functools.cache
def unavailable() -> str | None:
    if pynvml is None:
        return "nvidia-ml-py is not installed, or its pynvml cannot be imported"
    if not hasattr(pynvml, "nvmlMemory_v2"):
        remedy = "run `pip uninstall nvidia-ml-py3 pynvml`, then `pip install --force-reinstall nvidia-ml-py`"
        return f"an old pynvml.py shadows the one from nvidia-ml-py; {remedy}"
    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError, OSError) as error:
        return f"NVML did not start: {error}"
    return None


@functools.cache
def gpus() -> list[Gpu]:
    """Under MIG these are the instances: CUDA reports their UUIDs, and asking the parent needs privileges."""
    found = []
    for index in range(0 if unavailable() else _ask(pynvml.nvmlDeviceGetCount) or 0):
        parent = _ask(pynvml.nvmlDeviceGetHandleByIndex, index)
        handles = [parent]
        if parent and (_ask(pynvml.nvmlDeviceGetMigMode, parent) or [0])[0]:
            slots = range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, parent) or 0)
            handles = [_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, parent, slot) for slot in slots]
        for handle in filter(None, handles):
            if uuid := _ask(pynvml.nvmlDeviceGetUUID, handle):
                found.append(Gpu(handle, index, uuid, _ask(pynvml.nvmlDeviceGetMinorNumber, parent)))
    return found


def full_uuid(bare: str) -> str:
    return next((gpu.uuid for gpu in gpus() if gpu.uuid.endswith(bare)), f"GPU-{bare}")


def capacity(bare: str) -> int | None:
    return next((usage(gpu).total_bytes for gpu in gpus() if gpu.uuid.endswith(bare)), None)


def driver_version() -> str | None:
    return None if unavailable() else _ask(pynvml.nvmlSystemGetDriverVersion)


def usage(gpu: Gpu) -> Usage:
    # The second version leaves the driver's own reserve out of `used`, as nvidia-smi does.
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, gpu.handle, pynvml.nvmlMemory_v2)
    memory = memory or _ask(pynvml.nvmlDeviceGetMemoryInfo, gpu.handle)
    processes = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, gpu.handle)
    # A listed process has a context, so a size of 0 only means that the driver does not know.
    by_pid = None if processes is None else {process.pid: process.usedGpuMemory or None for process in processes}
    # With unified memory, as on GB10, the query fails or gives zeros.
    memory = memory if memory and memory.total else None
    total, used, reserve = (getattr(memory, name, None) for name in ("total", "used", "reserved"))
    return Usage(total, used, reserve, by_pid)
