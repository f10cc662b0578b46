"""Compiles the probe against the installed torch, whose C++ ABI changes with every release."""

import sys
from pathlib import Path

from torch_memtrace.probe.build_steps import Step, run_steps
from torch_memtrace.probe.support import SOURCES, TORCH_DIRECTORY, ProbeUnavailable, torch_build, torch_release

_SLOWEST_FIRST = ("collectives.cpp", "ops.cpp", "shapes.cpp", "cuda_allocator.cpp")
_OPTIONAL = ("cuda_nccl.cpp", "cuda_cublas.cpp", "cuda_cudnn.cpp")  # the probe reports the ones that it lacks
_SELF_TEST = """
import pathlib, sys
from torch_memtrace.session.self_test import main
sys.exit(main(sys.argv[1]) or pathlib.Path(sys.argv[2]).touch())
"""
REMEDY = "try g++ 12, which CXX chooses, or for a new torch a newer memtrace"


def build(library: Path, compiler: list[str], includes: list[Path], log: Path) -> None:
    """Compile and link `library`, with the objects beside it."""
    cuda = torch_build("cuda") is not None
    sources = [path for path in sorted(SOURCES.glob("*.cpp")) if cuda or not path.name.startswith("cuda_")]
    sources.sort(key=lambda path: path.name not in _SLOWEST_FIRST)
    optimising = ["-fno-plt", *_link_time_flags(compiler, library, log)]
    command = [*compiler, *flags(cuda), *optimising, *(f"-isystem{path}" for path in includes)]

    def compilation(source: Path) -> Step:
        target = library.with_name(source.stem + ".o")
        level = "-O1" if source.name == "collectives.cpp" else "-O2"
        return Step([*command, level, "-c", str(source), "-o", str(target)], target, source.name in _OPTIONAL)

    steps = [compilation(source) for source in sources]
    if run_steps(steps, log):
        raise ProbeUnavailable(f"the probe did not compile (see {log}); {REMEDY}")
    objects = [str(step.product) for step in steps if step.product.exists()]
    libraries = ["-lc10", "-ltorch_cpu", *(["-lc10_cuda", "-ltorch_cuda"] if cuda else []), "-ldl", "-pthread"]
    link = [*compiler, "-shared", "-O2", *optimising, *objects, f"-L{TORCH_DIRECTORY / 'lib'}", *libraries]
    if run_steps([Step([*link, "-o", str(library)], library)], log):
        raise ProbeUnavailable(f"the probe did not link (see {log}); {REMEDY}")


def _link_time_flags(compiler: list[str], library: Path, log: Path) -> list[str]:
    """An allocation passes through many files, which link-time optimisation joins. Not every linker can do it."""
    source, trial = library.with_name("trial.cpp"), library.with_name("trial")
    source.write_text("int main() {}")
    run_steps([Step([*compiler, "-flto", str(source), "-o", str(trial)], trial, optional=True)], log)
    return ["-flto"] if trial.exists() else []


def self_test(library: Path, scratch: Path, log: Path) -> str | None:
    """What is wrong with the library here, if anything."""
    passed = scratch / f"{library.stem}.passed"
    cause = run_steps([Step([sys.executable, "-c", _SELF_TEST, str(library), str(passed)], passed)], log)
    if cause is None:
        return None
    return cause.replace(f"{library}: ", "").replace(f" (required by {library})", "")[:200]


def flags(cuda: bool) -> list[str]:
    """For any code that includes torch's headers. The simulator's launcher asks too, without importing torch."""
    major, minor = torch_release()
    has_cxx11_abi = b"__cxx11" in (TORCH_DIRECTORY / "lib" / "libc10.so").read_bytes()
    return [
        "-std=c++20" if (major, minor) >= (2, 12) else "-std=c++17",
        "-fPIC",
        "-fvisibility=hidden",
        "-fno-strict-aliasing",
        "-DNDEBUG",  # without it RecordFunction has a field that the wheels' lacks
        f"-D_GLIBCXX_USE_CXX11_ABI={int(has_cxx11_abi)}",
        f"-DMEMTRACE_TORCH={100 * major + minor}",
        *(["-DMEMTRACE_CUDA", f"-idirafter{SOURCES / 'compat'}"] if cuda else []),
    ]
