"""A library found no room on the GPU, and only the exception that ended the job says so."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import torch

from torch_memtrace.sources import driver
from torch_memtrace.writing import channel as layout

if TYPE_CHECKING:
    from torch_memtrace.session.recorder import Recorder

_MESSAGES = {
    "Triton": r"Triton Error \[CUDA\]: out of memory",
    "cuFFT": r"CUFFT_ALLOC_FAILED",
    "cuSOLVER": r"CUSOLVER_STATUS_ALLOC_FAILED",
    "cuSPARSE": r"CUSPARSE_STATUS_ALLOC_FAILED",
}
_SEEN_BY_THE_PROBE = {
    "cuBLAS": r"CUBLAS_STATUS_ALLOC_FAILED",
    "cuDNN": r"CUDNN_STATUS_\w*ALLOC",
    "NCCL": r"Cuda failure.*out of memory|Failed to CUDA [cm]alloc",
    "CUDA": r"CUDA error: out of memory",
}


def record(recorder: Recorder, message: str) -> None:
    messages = _MESSAGES if recorder.mode == "native" else _MESSAGES | _SEEN_BY_THE_PROBE
    requester = next((name for name, pattern in messages.items() if re.search(pattern, message)), None)
    if requester is None or not torch.cuda.is_initialized():
        return
    device = max(range(driver.device_count()), key=torch.cuda.memory_reserved)  # the exception names none
    held = torch.cuda.memory_allocated(device), torch.cuda.memory_reserved(device)
    outbox = recorder.outbox
    when = outbox.now_ns(), outbox.channel.words[layout.SEQ], recorder.steps
    outbox.put("ooms", *when, device, 0, None, None, *held, None, None, None, requester)
