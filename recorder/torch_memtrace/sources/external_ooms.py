"""Records an OOM that the probe could not see, from the message of the exception that ended the job."""

from __future__ import annotations

import re

import torch

from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.common.guarding import ignoring
from torch_memtrace.environment import cuda_driver
from torch_memtrace.recording import Recording

# By requester. The first that matches counts, since one library quotes another.
_MESSAGES = {
    "cudaMallocAsync": r"Allocation on device",
    "RMM": r"std::bad_alloc.*(?:RMM failure|cudaErrorMemoryAllocation|out_of_memory: CUDA error)",
    "CuPy": r"Out of memory allocating [\d,]+ bytes \(allocated so far",
    "XLA": r"RESOURCE_EXHAUSTED: Out of memory while trying to allocate",
    "Triton": r"Triton Error \[CUDA\]: out of memory",
    "cuFFT": r"CUFFT_ALLOC_FAILED",
    "cuSOLVER": r"CUSOLVER_STATUS_ALLOC_FAILED",
    "cuSPARSE": r"CUSPARSE_STATUS_ALLOC_FAILED",
    "cuBLAS": r"CUBLAS_STATUS_ALLOC_FAILED",
    "cuDNN": r"CUDNN_STATUS_\w*ALLOC",
    "NCCL": r"Cuda failure.*out of memory|Failed to CUDA [cm]alloc",
    "CUDA": r"CUDA error: out of memory|cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY",
}
_REQUEST = re.compile(r"(?:allocate|allocating|alloc(?: async)?|Requested +:) ([\d,]+(?:\.\d+)?) ?(bytes|B|[KMG]iB)\b")
_UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def record(recorder: Recording, message: str) -> None:
    requester = next((name for name, pattern in _MESSAGES.items() if re.search(pattern, message)), None)
    if requester is None or recorder.probe.ends_at_oom():
        return
    device, allocated, reserved = 0, 0, 0
    if torch.cuda.is_initialized():  # the exception seldom names a device
        allocated, reserved, device = max((*_held(device), device) for device in _devices_in_use())
        if requester == "NCCL" and _has_faulted(device):  # its message is the same then
            return
    request = _REQUEST.search(message)
    requested = int(float(request[1].replace(",", "")) * _UNITS.get(request[2], 1)) if request else None
    outbox = recorder.outbox
    when = outbox.now_ns(), outbox.channel.words[layout.SEQ], recorder.steps
    held = (allocated, reserved) if "cuda_allocations" not in outbox.missed or reserved else (None, None)
    outbox.put("ooms", *when, device, 0, None, requested, *held, None, None, None, requester)


def _devices_in_use() -> list[int]:
    return [device for device in range(cuda_driver.device_count()) if cuda_driver.has_context(device)] or [0]


def _has_faulted(device: int) -> bool:
    with ignoring(RuntimeError):
        return cuda_driver.has_context(device) and not torch.cuda.mem_get_info(device)
    return True


def _held(device: int) -> tuple[int, int]:
    with ignoring(RuntimeError):  # a pluggable allocator has no statistics
        return torch.cuda.memory_allocated(device), torch.cuda.memory_reserved(device)
    return 0, 0
