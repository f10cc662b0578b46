"""What a redacted bundle keeps of an exception's message, which can hold anything."""

from __future__ import annotations

import re

_SIZE = r"[\d.]{1,16} (?:bytes|[KMGT]iB)"
_SAFE_PHRASE = re.compile(
    "|".join(
        [
            r"(?:CUDA|HIP)(?: error:)? out of memory",
            r"[Oo]ut of (?:shared )?memory",
            rf"(?:Tried|you tried) to allocate {_SIZE}",
            rf"GPU \d{{1,3}} has a total capaci?ty of {_SIZE} of which {_SIZE} is free",
            rf"{_SIZE} is (?:allocated by PyTorch|reserved by PyTorch but unallocated)",
            rf"{_SIZE} (?:total capacity|already allocated|allowed|reserved in total by PyTorch)",
            r"DefaultCPUAllocator: (?:can't allocate memory|not enough memory)",
            r"Allocation on device|RMM failure|cudaErrorMemoryAllocation|out_of_memory: CUDA error",
            r"Failed to CUDA [cm]alloc",
            r"Cannot allocate memory|std::bad_alloc|No space left on device|Too many open files",
            r"(?:unable to (?:allocate|write to|mmap)|insufficient) (?:shared memory|file)",
            r"CU(?:BLAS|DNN)_STATUS_(?:ALLOC_FAILED|NOT_INITIALIZED|INTERNAL_ERROR|EXECUTION_FAILED)",
            r"CUDA error: (?:an illegal memory access was encountered|device-side assert triggered)",
            r"nccl(?:UnhandledCuda|System|Internal|Remote)Error|ncclInvalid(?:Usage|Argument)|NCCL [Ee]rror",
            r"DataLoader worker \(pid(?:\(s\))? [\d, ]{1,80}\) (?:exited unexpectedly|is killed by signal)",
            r"(?<=signal: )(?:Killed|Bus error|Segmentation fault|Terminated|Aborted)",
            r"process \d{1,6} terminated with (?:signal SIG[A-Z]{3,4}\b|exit code \d{1,3}|the following error)",
            r"Connection (?:closed by peer|reset by peer|refused)|Broken pipe",
            r"Watchdog caught collective operation timeout|[Tt]imed out|monitoredBarrier",
        ]
    )
)
_MAX_PHRASES = 12


def safe_phrases(message: str) -> str | None:
    """The known phrases of PyTorch and the system, in order, with an ellipsis between them."""
    return " ... ".join(_SAFE_PHRASE.findall(message)[:_MAX_PHRASES]) or None
