"""Finds the compiler and the headers that the probe needs, or says how to get them in this environment."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from torch_memtrace.probe.support import TORCH_DIRECTORY, ProbeUnavailable, dotted, torch_build

_PYTHON = dotted(sys.version_info[:2])
# A newer compiler's code can need a newer libstdc++ than the one that torch has loaded.
_CONDA_COMPILER = "gxx=12"
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
_COPY_REMEDY = "run `memtrace doctor` where the same torch and Python have a compiler, and copy what it names"


def find_compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    if chosen and not shutil.which(chosen[0]):
        raise ProbeUnavailable(f"CXX names {chosen[0]!r}, which is not a program; correct or unset it")
    # A job is often started by its interpreter's path, with the environment not activated.
    path = os.pathsep.join([*os.get_exec_path(), f"{sys.prefix}/bin"])
    found = chosen or [program for name in ("g++", "c++", "clang++") if (program := shutil.which(name, path=path))][:1]
    if not found:
        raise ProbeUnavailable(f"there is no C++ compiler; {_way_to_get_tools()}")
    return found


def include_directories(compiler: list[str]) -> list[Path]:
    found = [*torch_headers(), _python_headers(compiler)]
    return _without_defaults([*cuda_headers(), *found] if torch_build("cuda") else found)


def torch_headers() -> list[Path]:
    # conda-forge's torch/lib holds links to the environment's libraries, and the headers are beside those.
    beside_libraries = (TORCH_DIRECTORY / "lib" / "libc10.so").resolve().parents[1] / "include"
    return _without_defaults([TORCH_DIRECTORY / "include", beside_libraries])


def _without_defaults(directories: list[Path]) -> list[Path]:
    # Naming the compiler's own directory would move it ahead of the C++ library's, which includes from it.
    return [directory for directory in dict.fromkeys(directories) if directory != Path("/usr/include")]


def way_to_get_cuda_headers() -> str:
    if _is_conda():
        return "run `conda install -c conda-forge cuda-cudart-dev libcublas-dev libcudnn-dev`"
    return f"set CUDA_HOME to a CUDA {_cuda_major()} toolkit that has them"


def _python_headers(compiler: list[str]) -> Path:
    candidates = [Path(sysconfig.get_paths()["include"])]
    for program in filter(None, map(shutil.which, compiler)):  # there are several after `ccache` or `env`
        candidates.append(Path(program).absolute().parents[1] / "include" / f"python{_PYTHON}")
    for directory in candidates:
        if (directory / "Python.h").exists():
            return directory
    raise ProbeUnavailable(f"Python's headers are missing; {_way_to_get_tools()}")


def cuda_headers() -> list[Path]:
    """The runtime's directory, then those that wheels give to the libraries."""
    wheels = [Path(root, "nvidia") for root in [str(TORCH_DIRECTORY.parent), *sys.path]]
    chosen = [Path(path) for path in map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")) if path]
    roots = [wheel / name for wheel in wheels for name in (f"cu{_cuda_major()}", "cuda_runtime")]
    roots += [*chosen, Path(sys.prefix), *Path(sys.prefix).glob("targets/*"), Path("/usr/local/cuda"), Path("/usr")]
    runtime = next((root / "include" for root in roots if _major_of_headers(root / "include") == _cuda_major()), None)
    if runtime is None:
        raise ProbeUnavailable(f"the headers of CUDA {_cuda_major()} are missing; {way_to_get_cuda_headers()}")
    libraries = [wheel / name / "include" for wheel in wheels for name in ("cublas", "cudnn", "nccl")]
    return [runtime, *filter(os.path.isdir, libraries)]


def _cuda_major() -> int:
    return int(str(torch_build("cuda")).split(".")[0])


def _major_of_headers(directory: Path) -> int | None:
    """Functions change their arguments between major versions, so another toolkit's headers will not do."""
    try:
        version = re.search(rb"#define\s+CUDART_VERSION\s+(\d+)", (directory / "cuda_runtime_api.h").read_bytes())
    except OSError:
        return None
    return int(version[1]) // 1000 if version else None


def _is_conda() -> bool:
    return os.path.isdir(f"{sys.prefix}/conda-meta")


def _way_to_get_tools() -> str:
    if _is_conda():
        install = f"run `conda install -c conda-forge {_CONDA_COMPILER}`"
    elif os.geteuid() == 0 and shutil.which("apt-get"):
        install = "run `apt-get install g++ python3-dev`"
    else:
        create = f"micromamba create -p ~/memtrace-tools -c conda-forge {_CONDA_COMPILER} python={_PYTHON}"
        install = f"run `{create}`, which needs no root, and set CXX=$HOME/memtrace-tools/bin/g++"
    in_container = "KUBERNETES_SERVICE_HOST" in os.environ or any(map(os.path.exists, _CONTAINER_MARKS))
    return f"{_COPY_REMEDY}; or {install}" if in_container else f"{install}; or {_COPY_REMEDY}"
