"""Compiles the probe against the installed torch, whose C++ ABI changes with every release."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from torch_memtrace.probe.support import SOURCES, ProbeUnavailable, torch_release

_TIME_LIMIT_S = 900
_MOST_JOBS = 8  # each compiler can take a gigabyte
_SLOWEST_FIRST = ("collectives.cpp", "ops.cpp", "cuda_allocator.cpp")
_SELF_TEST = "import sys; from torch_memtrace.probe.self_test import main; sys.exit(main(sys.argv[1]))"


def find_compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    if chosen and not shutil.which(chosen[0]):
        raise ProbeUnavailable(f"CXX names {chosen[0]!r}, which is not a program; correct or unset it")
    found = chosen or [name for name in ("g++", "c++", "clang++") if shutil.which(name)][:1]
    if not found:
        raise ProbeUnavailable("there is no C++ compiler; install g++ or set CXX")
    return found


def build(library: Path, compiler: list[str], log: Path) -> None:
    """Compile and link `library`, with the objects beside it, and pass the self-test."""
    cuda = torch.version.cuda is not None
    sources = [path for path in sorted(SOURCES.glob("*.cpp")) if cuda or not path.name.startswith("cuda_")]
    sources.sort(key=lambda path: path.name not in _SLOWEST_FIRST)
    flags = _compile_flags(cuda)

    def compile_one(source: Path) -> str:
        target = str(library.with_name(source.stem + ".o"))
        level = "-O1" if source.name == "collectives.cpp" else "-O2"
        _run([*compiler, *flags, level, "-c", str(source), "-o", target], "the probe did not compile", log)
        return target

    with ThreadPoolExecutor(min(_MOST_JOBS, len(os.sched_getaffinity(0)))) as pool:
        objects = list(pool.map(compile_one, sources))
    libraries = ["-lc10", "-ltorch_cpu", *(["-lc10_cuda"] if cuda else []), "-ldl", "-pthread"]
    link = [*compiler, "-shared", *objects, f"-L{_torch_directory() / 'lib'}", *libraries, "-o", str(library)]
    _run(link, "the probe did not link", log)
    _run([sys.executable, "-c", _SELF_TEST, str(library)], "the probe failed its self-test", log)


def _torch_directory() -> Path:
    return Path(torch.__file__).parent


def _compile_flags(cuda: bool) -> list[str]:
    python_headers = Path(sysconfig.get_paths()["include"])
    if not (python_headers / "Python.h").exists():
        raise ProbeUnavailable("Python's headers are missing; install them (python3-dev on Debian and Ubuntu)")
    flags = [
        "-std=c++20" if torch_release() >= (2, 12) else "-std=c++17",
        "-fPIC",
        "-fvisibility=hidden",
        "-fno-strict-aliasing",
        "-DNDEBUG",  # without it RecordFunction has a field that the wheels' lacks
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-isystem{_torch_directory() / 'include'}",
        f"-isystem{python_headers}",
    ]
    if cuda:
        flags += ["-DMEMTRACE_CUDA", f"-isystem{_cuda_headers()}", f"-idirafter{SOURCES / 'compat'}"]
    return flags


def _cuda_headers() -> Path:
    major = str(torch.version.cuda).split(".")[0]
    packages = [_torch_directory().parent, *map(Path, sys.path)]
    from_wheels = [root / "nvidia" / name for root in packages for name in (f"cu{major}", "cuda_runtime")]
    installed = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), sys.prefix, "/usr/local/cuda", "/usr"]
    for root in [*from_wheels, *(Path(path) for path in installed if path), *Path(sys.prefix).glob("targets/*")]:
        if (root / "include" / "cuda_runtime_api.h").exists():
            return root / "include"
    raise ProbeUnavailable("CUDA's headers are missing; set CUDA_HOME to a toolkit that has them")


def _run(command: list[str], failure: str, log: Path) -> None:
    environment = {**os.environ, "TORCH_MEMTRACE": "0", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        result = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_TIME_LIMIT_S,
        )
        if result.returncode == 0:
            return
        output = f"{result.stdout.decode(errors='replace')}\nexit status {result.returncode}"
    except (OSError, subprocess.TimeoutExpired) as error:
        output = str(error)
    log.write_text(f"{shlex.join(command)}\n{output}\n", errors="replace")
    raise ProbeUnavailable(f"{failure} (see {log}); g++ 11 or later is known to work, and CXX chooses it")
