"""What `memtrace doctor` checks. Run as a program, it prints a line of JSON for each check."""

import importlib.metadata
import json
import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

from torch_memtrace.environment import settings

Check = tuple[str, str, str]  # name; ok, note or problem; detail


def _autoload() -> Check:
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        remedy = "unset it, or call torch_memtrace.start()"
        return "autoload", "problem", f"TORCH_DEVICE_BACKEND_AUTOLOAD keeps torch from loading the recorder; {remedy}"
    if "torch_memtrace" not in importlib.metadata.entry_points(group="torch.backends").names:
        return "autoload", "problem", "the entry point is not registered; install the package with pip"
    return "autoload", "ok", "TORCH_MEMTRACE=1 will record any program of this environment that imports torch"


def _remedy_for_left_out_parts(entry: Path) -> str:
    from torch_memtrace.probe.toolchain import way_to_get_cuda_headers

    log = entry / "build.log"  # a build that succeeds logs only the parts that it left out
    if not log.exists():
        return ", for which this build of torch has no hook"
    return f"; headers are missing (see {log}): {way_to_get_cuda_headers()}, and delete {entry}"


def _probe() -> Iterator[Check]:
    from torch_memtrace.probe import cache, loader, support

    messages: list[str] = []
    try:
        support.require_support()
        library = cache.built_probe(messages, retry=True)
        _, absent = loader.install(library)
    except (support.ProbeUnavailable, ImportError, OSError) as error:
        yield "probe", "problem", f"jobs will record in fallback mode: {error}"
    else:
        yield "probe", "ok", f"built and self-tested, in {library.parent}"
        copy = f"copy {library.parent.name} into a directory there, and set TORCH_MEMTRACE_CACHE to that directory"
        yield "copying", "ok", f"to record on a machine with the same torch and Python but no compiler, {copy}"
        if absent:
            yield "probe", "note", f"it cannot record {', '.join(absent)}{_remedy_for_left_out_parts(library.parent)}"
    yield from (("cache", "note", message) for message in messages)


def _gpus() -> Iterator[Check]:
    import torch

    from torch_memtrace.environment import nvml

    if torch.version.cuda is None:
        yield "GPUs", "note", "this is not a CUDA build of torch; CPU tensors, collectives and host memory are recorded"
    elif reason := nvml.unavailable():
        yield "GPUs", "note", f"{reason}; without it, GPU memory outside tensors is unknown"
    else:
        yield "GPUs", "ok", f"NVML sees {len(nvml.gpus())}, with driver {nvml.driver_version()}"
    allocator = "".join(os.environ.get(name, "") for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"))
    if "cudaMallocAsync" in allocator or os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") not in ("", "0"):
        yield "allocator", "note", "the caching allocator is off, so CUDA tensors will not be recorded"


def _directory(chosen: settings.Settings) -> Check:
    directory = Path(chosen.directory).absolute()
    if not (existing := settings.writable_ancestor(directory)):
        return "traces", "problem", f"{directory} cannot be written; set TORCH_MEMTRACE_DIR"
    free = shutil.disk_usage(existing).free
    space = f"{free / 2**30:.1f} GiB free, and at most {chosen.max_size / 2**20:,.0f} MiB for each process"
    return "traces", "ok" if free > chosen.max_size else "note", f"go to {directory}: {space}"


def _checks() -> Iterator[Check]:
    try:
        import torch
    except ImportError as error:
        yield "torch", "problem", f"{error}; traces can be read here, but recording needs torch"
        return
    yield "torch", "ok", f"{torch.__version__} on Python {platform.python_version()}"
    yield _autoload()
    yield from _probe()
    yield from _gpus()
    chosen = settings.read()
    yield _directory(chosen)
    yield from (("settings", "problem", problem) for problem in chosen.problems)


if __name__ == "__main__":
    for name, status, detail in _checks():
        print(json.dumps({"check": name, "status": status, "detail": detail}), flush=True)
