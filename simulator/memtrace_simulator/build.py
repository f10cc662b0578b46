"""Compiles the simulator for the installed torch, into the probe's cache. It does not import torch."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from torch_memtrace.common.messages import print_once
from torch_memtrace.probe import cache_directory, support, toolchain
from torch_memtrace.probe.build_steps import Step, run_steps
from torch_memtrace.probe.support import ProbeUnavailable

SOURCES = Path(__file__).with_name("src")
_FLAGS = ["-std=c++20", "-O1", "-g1", "-fPIC", "-pthread", "-Wall", f"-idirafter{support.SOURCES / 'compat'}"]
_STANDS_IN_FOR = ("libcuda.so", "libcuda.so.1", "libnvidia-ml.so", "libnvidia-ml.so.1")
# These need no GPU, so NVIDIA's own libraries answer them.
_LEFT_TO_NVIDIA = ("cudaGetErrorName", "cudaGetErrorString", "ncclGetErrorString", "ncclGetVersion")


def library() -> Path:
    """The library to preload, built now if need be."""
    if not support.torch_build("cuda"):
        raise ProbeUnavailable(
            f"the simulator needs a CUDA build of torch, though no GPU, and {sys.executable} has none; "
            "run `pip install --force-reinstall torch`, whose default build for Linux is one"
        )
    includes = [*toolchain.cuda_headers(), Path(sys.prefix, "include")]
    headers = [_find_header(name, includes) for name in ("cuda.h", "cuda_runtime_api.h", "nccl.h")]
    return cached("libsimgpu.so", [*SOURCES.iterdir(), *headers], lambda target: _compile_library(target, headers))


def cached(name: str, inputs: list[Path], make: Callable[[Path], None]) -> Path:
    """The file `name` as built from `inputs`. `make` builds it in an empty directory, which is then kept whole."""
    content = b"".join(path.read_bytes() for path in [Path(__file__), *sorted(inputs)])
    key = f"simulator-{cache_directory.digest(content + os.uname().machine.encode())}"
    entry = cache_directory.preferred_root() / key
    problem = cache_directory.why_untrusted(entry)
    if not problem and not (entry / "built" / name).exists():
        problem = cache_directory.why_unwritable(entry)
    if problem:
        entry = cache_directory.temporary_entry(key, problem)
    product = entry / "built" / name
    if not product.exists():
        with cache_directory.build_lock(entry), tempfile.TemporaryDirectory(prefix="build-", dir=entry) as scratch:
            if not product.exists():
                print_once("building the simulator for this torch, once; it takes about half a minute")
                Path(scratch, "built").mkdir(cache_directory.READABLE)
                make(Path(scratch, "built", name))
                with contextlib.suppress(OSError):  # another node was quicker
                    Path(scratch, "built").rename(product.parent)
    return product


def compile_and_link(target: Path, command: list[str], sources: list[Path], link_flags: list[str]) -> None:
    """For the `make` of `cached`."""
    scratch = target.parents[1]
    objects = [scratch / f"{source.stem}.o" for source in sources]
    steps = [Step([*command, "-c", str(source), "-o", str(o)], o) for source, o in zip(sources, objects, strict=True)]
    linked, log = scratch / target.name, scratch.with_name("build.log")
    link = Step([*command, "-shared", *map(str, objects), *link_flags, "-o", str(linked)], linked)
    if run_steps(steps, log) or run_steps([link], log):
        raise ProbeUnavailable(
            f"the simulator did not compile (see {log}); it needs g++ 12 or later, which CXX chooses"
        )
    linked.replace(target).chmod(cache_directory.READABLE)


def _find_header(name: str, directories: list[Path]) -> Path:
    for directory in [*directories, Path("/usr/include")]:
        if (directory / name).exists():
            return directory / name
    raise ProbeUnavailable(f"the simulator needs {name}; run `conda install -c conda-forge nccl cuda-cudart-dev`")


def _compile_library(target: Path, headers: list[Path]) -> None:
    includes = [f"-isystem{header.parent}" for header in headers if header.parent != Path("/usr/include")]
    command = [*toolchain.find_compiler(), *_FLAGS, *includes, f"-I{SOURCES}"]
    stubs = target.parents[1] / "stubs.cpp"
    stubs.write_text(_stubs_for_the_rest(command))
    link_flags = ["-Wl,-Bsymbolic", f"-Wl,--version-script={SOURCES / 'exports.map'}", "-Wl,-z,defs", "-ldl"]
    compile_and_link(target, command, [*sorted(SOURCES.glob("*.cpp")), stubs], link_flags)
    for name in _STANDS_IN_FOR:  # one file under several names is loaded once, so state is shared
        target.with_name(name).symlink_to(target.name)


def _stubs_for_the_rest(command: list[str]) -> str:
    """Every function of CUDA and NCCL that the sources do not name fails, and says that it is not simulated."""
    program = '#include <cuda.h>\n#include "nccl_comm.h"\n'
    declared = subprocess.run([*command, "-E", "-xc++", "-"], input=program, capture_output=True, text=True).stdout
    named = {*_LEFT_TO_NVIDIA, *re.findall(r"\w+", "".join(map(Path.read_text, SOURCES.glob("*.cpp"))))}
    stubs = set()
    for name in re.findall(r"\b(?:CUresult|cudaError_t|ncclResult_t)\s+((?:cu|nccl)\w+)\s*\(", declared):
        if (unversioned := re.sub(r"_v\d$", "", name)) not in named:  # some callers look that name up
            status = "kNcclInvalidUsage" if name.startswith("nccl") else "kNotSupported"
            stubs |= {f"UNSUPPORTED({each}, {status})" for each in (name, unversioned)}
    return "\n".join(['#include "stub.h"', *sorted(stubs)])
