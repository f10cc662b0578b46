"""Attaches the probe when the job initialises CUDA, and records the GPUs and the allocator's settings."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

import torch

from torch_memtrace import state
from torch_memtrace.common.guarding import ignoring
from torch_memtrace.common.messages import print_once
from torch_memtrace.environment import cuda_driver, identity
from torch_memtrace.recording import Recording

# By module: libraries that take GPU memory without PyTorch's allocator.
_GPU_LIBRARIES = {
    "cupy": "CuPy", "rmm": "RMM", "jax": "JAX", "tensorflow": "TensorFlow", "tensorrt": "TensorRT",
    "onnxruntime": "onnxruntime", "nvidia.dali": "DALI", "faiss": "Faiss", "numba.cuda": "Numba", "pycuda": "PyCUDA",
    "warp": "Warp", "taichi": "Taichi", "vllm": "vLLM", "deep_ep": "DeepEP", "torchcodec": "TorchCodec",
    "xgboost": "XGBoost", "llama_cpp": "llama.cpp", "ctranslate2": "CTranslate2", "paddle": "Paddle",
}  # fmt: skip
_queued: set[Callable[[], None]] = set()


def _on_first_use(callback: Callable[[], None]) -> None:
    """Run it after the allocator is initialised and before the first allocation.

    Initialising CUDA here would break later forks and changes to CUDA_VISIBLE_DEVICES. This is what
    torch.cuda._lazy_call does, without its lock, which a forked child may find held.
    """
    if callback not in _queued:
        _queued.add(callback)
        torch.cuda._queued_calls.append((callback, []))


def when_initialised() -> None:
    if torch.cuda.is_initialized() or hasattr(torch.cuda._tls, "is_initializing"):
        _attach()
    else:
        _on_first_use(_attach)


def wake_on_first_use(wake: Callable[[], None]) -> None:
    _on_first_use(wake)


def _attach() -> None:
    recorder = state.recorder
    if recorder is None:
        return
    with recorder.guard("cuda_allocations"):  # an exception would break the job's own initialisation
        recorder.outbox.set_facts(settings=identity.tuning_settings())
        backend = torch.cuda.get_allocator_backend()
        recorder.outbox.merge_fact("allocator", backend=backend)
        reason = None
        if not recorder.probe.attach_cuda():
            reason = f"the {backend} allocator reports no allocations"
        elif os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") not in ("", "0"):
            reason = "PYTORCH_NO_CUDA_MEMORY_CACHING turns off the allocator that reports allocations"
        if reason:
            recorder.outbox.missing("cuda_allocations", reason)
            if not recorder.outbox.facts.get("local_rank"):
                print_once(f"{reason}, so CUDA tensors are not recorded; contexts, NVML and host memory are")
        recorder.source(Cuda).describe_gpus()


class Cuda:
    def __init__(self, recorder: Recording) -> None:
        self._probe, self._outbox = recorder.probe, recorder.outbox

    def sample(self) -> None:
        if not (torch.cuda.is_initialized() or self._probe.uses_cuda()):
            return
        self.describe_gpus()
        self._probe.find_contexts()
        if libraries := [name for module, name in _GPU_LIBRARIES.items() if module in sys.modules]:
            self._outbox.set_facts(gpu_libraries=sorted(set(libraries)))
        settings = " ".join(os.environ.get(name, "") for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"))
        if hasattr(torch._C, "_accelerator_getAllocatorSettings"):  # it knows of changes made while running
            settings = torch._C._accelerator_getAllocatorSettings() or settings
        self._outbox.merge_fact(
            "allocator",
            settings=settings.strip(),
            expandable_segments="expandable_segments:True" in settings.replace(" ", ""),
            cudnn_benchmark=torch.backends.cudnn.benchmark,
        )

    def describe_gpus(self) -> None:
        if "gpus" in self._outbox.facts:
            return
        gpus = [
            {
                "device": n,
                "uuid": cuda_driver.bare_uuid(n),
                "name": cuda_driver.name(n),
                "total_bytes": cuda_driver.capacity(n),
                "threads": cuda_driver.threads(n),
            }
            for n in range(cuda_driver.device_count())
        ]
        self._outbox.set_facts(gpus=gpus)  # the writer completes them from NVML
        with ignoring(AttributeError, RuntimeError):  # a build without NCCL or cuDNN
            self._outbox.merge_fact("versions", nccl=".".join(map(str, torch.cuda.nccl.version())))
            self._outbox.merge_fact("versions", cudnn=".".join(map(str, torch._C._cudnn.getCompileVersion())))
