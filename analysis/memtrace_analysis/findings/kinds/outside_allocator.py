"""Something in the process takes GPU memory without PyTorch's allocator."""

from __future__ import annotations

from collections.abc import Iterator

from memtrace_analysis.findings import Case, Finding, Row
from memtrace_analysis.findings.kinds import _sites
from memtrace_analysis.text import words
from memtrace_analysis.text.units import format_size

_SETTINGS = {
    "CuPy": "call cupy.get_default_memory_pool().free_all_blocks(), or cap that pool with CUPY_GPU_MEMORY_LIMIT",
    "JAX": "set XLA_PYTHON_CLIENT_PREALLOCATE=false, or JAX takes three quarters of the GPU when it starts",
    "RMM": "give RMM's pool a maximum_pool_size, or have PyTorch share it with rmm_torch_allocator",
    "TensorFlow": "set TF_FORCE_GPU_ALLOW_GROWTH=true, or TensorFlow takes nearly all of the GPU when it starts",
    "onnxruntime": "give the CUDA execution provider a gpu_mem_limit",
}


def find(case: Case) -> Iterator[Finding]:
    if not case.has("_raw_gpu_samples") or not case.has("_outside_totals"):
        return
    for rows, sql in case.evidence("outside_allocator").grouped("is_fault"):
        worst = rows[0]
        imported = case.facts(worst["process_id"]).get("gpu_libraries")
        libraries = list(map(str, imported)) if isinstance(imported, list) else []
        holds = f"{_sites.subject_and_verb(rows, 'holds', 'hold')} {_sites.amount_on(rows, 'outside_bytes')}"
        yield _sites.finding(
            rows,
            sql,
            "outside_bytes",
            "breakdown",
            kind="outside_allocator",
            severity="warning" if worst["is_fault"] else "info",
            title=f"{holds} outside PyTorch's allocator{', and that grows' if worst['grows'] else ''}",
            details=[
                "NVML counts it for the process, but it is no tensor, cache, context or measured library handle, so"
                " empty_cache() and a smaller batch do not free it.",
                _trend(worst),
            ],
            labelled=[("Taken by", _suspects(libraries))],
            fix=_fix(worst, libraries),
        )


def _trend(row: Row) -> str:
    if row["grows"] is None:
        return "There are too few NVML samples to tell whether it grows."
    if not row["grows"]:
        return "It does not grow steadily."
    if row["bytes_per_step"] is None:
        return f"It grows by {format_size(row['bytes_per_second'])} a second."
    return f"It grows by {format_size(row['bytes_per_step'])} a step."


def _suspects(libraries: list[str]) -> str:
    if not libraries:
        return "unknown: a library or extension that calls cudaMalloc itself, or NCCL's later buffers"
    return f"probably {' or '.join(libraries)}, which the process imports; the call itself was not seen"


def _fix(row: Row, libraries: list[str]) -> str:
    if known := [_SETTINGS[library] for library in libraries if library in _SETTINGS]:
        return "; or ".join(known)
    owner = words.listed(libraries) if libraries else "the library"
    if row["grows"]:
        return f"create the objects of {owner} once and reuse them, or free them in each step"
    return f"limit the memory pool or workspace of {owner}, if PyTorch needs that memory"
