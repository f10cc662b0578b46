"""The environment variables that a redacted bundle keeps, and the values that each may have."""

from __future__ import annotations

import re
from typing import Any

from memtrace_analysis.exports.bundle.pseudonyms import Names

_NUMBER = r"-?\d{1,12}(?:\.\d{1,6})?"
_SWITCH = rf"{_NUMBER}|true|false|on|off"
_ALLOCATOR_VARIABLES = {"PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF"}
_ALLOCATOR_OPTION = re.compile(
    r"\b(?:backend|expandable_segments|garbage_collection_threshold|graph_capture_record_stream_reuse"
    r"|large_segment_size_mb|max_non_split_rounding_mb|max_split_size_mb|per_process_memory_fraction"
    r"|pinned_(?:num_register_threads|reserve_segment_size_mb|use_background_threads|use_cuda_host_register)"
    r"|release_lock_on_cudamalloc|roundup_power2_divisions)"
    rf"\s*:\s*(?:{_SWITCH}|native|cudaMallocAsync|\[[\d\s:,>]*\])(?=\s*(?:,|$))",
    re.IGNORECASE,
)
_SWITCHES = re.compile(
    r"NCCL_(?:BUFFSIZE|COLLNET_ENABLE|CROSS_NIC|CUMEM_ENABLE|CUMEM_HOST_ENABLE|GRAPH_REGISTER|IB_DISABLE|IB_TIMEOUT"
    r"|(?:MAX|MIN)_(?:CTAS|NCHANNELS|P2P_NCHANNELS)|NTHREADS|NVLS_ENABLE|P2P_DISABLE|P2P_NET_CHUNKSIZE|RUNTIME_CONNECT"
    r"|SHM_DISABLE|COMM_SPLIT_SHARE_RESOURCES)"
    r"|(?:TORCH_)?NCCL_(?:ASYNC_ERROR_HANDLING|AVOID_RECORD_STREAMS|BLOCKING_WAIT|ENABLE_TIMING"
    r"|HIGH_PRIORITY)|PYTORCH_NO_CUDA_MEMORY_CACHING|CUDA_LAUNCH_BLOCKING|CUBLASLT_WORKSPACE_SIZE|MALLOC_ARENA_MAX"
    r"|MALLOC_(?:TRIM|MMAP)_THRESHOLD_"
)
_CHOICES = {
    "CUBLAS_WORKSPACE_CONFIG": r"(?::\d{1,9})+",
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID|FASTEST_FIRST",
    "CUDA_MODULE_LOADING": "LAZY|EAGER",
    "NCCL_ALGO": r"\^?(?:(?:ring|tree|collnet(?:chain|direct)?|nvls(?:tree)?|pat),?)+",
    "NCCL_DEBUG": "VERSION|WARN|INFO|TRACE",
    "NCCL_NET_GDR_LEVEL": r"\d|LOC|PIX|PXB|PHB|SYS",
    "NCCL_P2P_LEVEL": r"\d|LOC|NVL|PIX|PXB|PHB|SYS",
    "NCCL_PROTO": r"\^?(?:(?:ll128|ll|simple),?)+",
}


def allocator_options(text: str) -> str:
    return ",".join(_ALLOCATOR_OPTION.findall(text))


def known_settings(settings: dict[str, Any], names: Names) -> dict[str, str]:
    kept = {}
    for name, value in settings.items():
        if not isinstance(value, str):
            continue
        pattern = _SWITCH if _SWITCHES.fullmatch(name) else _CHOICES.get(name)
        if name in _ALLOCATOR_VARIABLES:
            kept[name] = allocator_options(value)
        elif name == "CUDA_VISIBLE_DEVICES":
            kept[name] = ",".join(d if re.fullmatch(r"-?\d{0,3}", d) else names.gpu(d) for d in value.split(","))
        elif pattern and re.fullmatch(pattern, value, re.IGNORECASE):
            kept[name] = value
    return kept
