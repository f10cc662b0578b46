"""Something in the process takes GPU memory without PyTorch's allocator."""

from memtrace_analysis.findings import Evidence, Finding, Row, rule
from memtrace_analysis.text import words

_SETTINGS = {
    "CuPy": "call cupy.get_default_memory_pool().free_all_blocks(), or cap that pool with CUPY_GPU_MEMORY_LIMIT",
    "JAX": "set XLA_PYTHON_CLIENT_PREALLOCATE=false; by default JAX takes three quarters of the GPU when it starts",
    "RMM": "give RMM's pool a maximum_pool_size, or have PyTorch share it with rmm_torch_allocator",
    "TensorFlow": "set TF_FORCE_GPU_ALLOW_GROWTH=true; by default TensorFlow takes nearly the whole GPU when it starts",
    "onnxruntime": "give the CUDA execution provider a gpu_mem_limit",
}


@rule("outside_allocator", "is_fault", only_if=["_raw_gpu_samples", "_outside_totals"])
def find(evidence: Evidence, worst: Row) -> Finding:
    imported = evidence.process.facts.get("gpu_libraries")
    libraries = list(map(str, imported)) if isinstance(imported, list) else []
    owner = "unknown: a library or extension that calls cudaMalloc itself, or buffers that NCCL added later"
    if libraries:
        owner = f"probably {' or '.join(libraries)}, which the process imports; the call itself was not seen"
    return evidence.finding(
        severity="warning" if worst["is_fault"] else "info",
        title=f"{evidence.ranks_and('hold')} {evidence.amount('outside_bytes')} outside PyTorch's allocator"
        f"{', and that grows' if worst['grows'] else ''}",
        details=[
            "nvidia-smi counts it for the process, but it is not a tensor, PyTorch's cache, the CUDA context or a"
            " library handle that was measured, so empty_cache() and a smaller batch do not free it.",
            _trend(evidence, worst),
        ],
        labels={"Allocated by": owner},
        facts=evidence.facts("outside_bytes grows bytes_per_step bytes_per_second", libraries=libraries),
        bytes=worst["outside_bytes"],
        fix=_fix(worst, libraries),
        question=evidence.on_rank("breakdown"),
    )


def _trend(evidence: Evidence, worst: Row) -> str:
    if worst["grows"] is None:
        return "There are too few NVML samples to tell whether it grows."
    if not worst["grows"]:
        return "It does not grow steadily."
    unit = "second" if worst["bytes_per_step"] is None else "step"
    return f"It grows by {evidence.size(f'bytes_per_{unit}')} per {unit}."


def _fix(row: Row, libraries: list[str]) -> str:
    if known := [_SETTINGS[library] for library in libraries if library in _SETTINGS]:
        return "; or ".join(known)
    owner = words.listed(libraries) or "the library"
    if row["grows"]:
        return f"create the objects of {owner} once and reuse them, or free them in each step"
    return f"limit the memory pool or workspace of {owner}, if PyTorch needs that memory"
