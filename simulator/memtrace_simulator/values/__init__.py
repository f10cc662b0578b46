"""Compiles the observer that gives a dry run its integer and boolean values. It does not import torch."""

from pathlib import Path

from memtrace_simulator import build
from torch_memtrace.probe import compiler, toolchain
from torch_memtrace.probe.support import TORCH_DIRECTORY

_SOURCES = Path(__file__).parent


def library() -> Path:
    """The library that `job.values` loads, built now if need be."""
    sources = [*_SOURCES.glob("*.cpp"), *_SOURCES.glob("*.h"), build.SOURCES / "observer.h"]
    recipe = [Path(__file__), Path(compiler.__file__), TORCH_DIRECTORY / "version.py"]
    return build.cached("libvalues.so", [*sources, *recipe], _compile)


def _compile(target: Path) -> None:
    # One translation unit, since reading torch's headers takes most of the time.
    whole = target.parents[1] / "values.cpp"
    whole.write_text("".join(f'#include "{source.name}"\n' for source in sorted(_SOURCES.glob("*.cpp"))))
    includes = [*(f"-isystem{path}" for path in toolchain.torch_headers()), f"-I{_SOURCES}", f"-I{build.SOURCES}"]
    command = [*toolchain.find_compiler(), *compiler.flags(cuda=False), "-O1", "-Wall", *includes]
    build.compile_and_link(target, command, [whole], [f"-L{TORCH_DIRECTORY / 'lib'}", "-lc10", "-ltorch_cpu"])
