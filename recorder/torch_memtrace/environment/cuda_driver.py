"""Queries to the CUDA driver that create no context. torch.cuda's own functions would run its lazy initialisation.

Call these only once the job has used CUDA: the driver reads CUDA_VISIBLE_DEVICES when it starts.
"""

import ctypes
import functools
import uuid
from typing import Any

import torch

from torch_memtrace.common.guarding import ignoring

_MULTIPROCESSORS, _THREADS_EACH = 16, 39  # of CUdevice_attribute


@functools.cache
def _library() -> ctypes.CDLL | None:
    with ignoring(OSError):
        return ctypes.CDLL("libcuda.so.1")
    return None


def _succeeds(function: str, *arguments: Any) -> bool:
    return hasattr(_library(), function) and getattr(_library(), function)(*arguments) == 0


def device_count() -> int:
    count = ctypes.c_int()
    return count.value if _succeeds("cuDeviceGetCount", ctypes.byref(count)) else 0


def bare_uuid(device: int) -> str | None:
    """Without NVML's prefix, which is GPU- or MIG-."""
    raw = ctypes.create_string_buffer(16)
    return str(uuid.UUID(bytes=raw.raw)) if _succeeds("cuDeviceGetUuid_v2", raw, device) else None


def name(device: int) -> str | None:
    text = ctypes.create_string_buffer(256)
    return text.value.decode(errors="replace") if _succeeds("cuDeviceGetName", text, len(text), device) else None


def capacity(device: int) -> int | None:
    size = ctypes.c_size_t()
    if _succeeds("cuDeviceTotalMem_v2", ctypes.byref(size), device):
        return size.value
    return int(torch.cuda.get_device_properties(device).total_memory) if torch.cuda.is_initialized() else None


def threads(device: int) -> int | None:
    """How many can be resident at once. Some of torch's scratch space is sized by it."""
    values = {_MULTIPROCESSORS: ctypes.c_int(), _THREADS_EACH: ctypes.c_int()}
    known = all(_succeeds("cuDeviceGetAttribute", ctypes.byref(value), key, device) for key, value in values.items())
    return values[_MULTIPROCESSORS].value * values[_THREADS_EACH].value if known else None


def has_context(device: int) -> bool:
    flags, active = ctypes.c_uint(), ctypes.c_int()
    answered = _succeeds("cuDevicePrimaryCtxGetState", device, ctypes.byref(flags), ctypes.byref(active))
    return answered and bool(active.value)
