"""Distinguishes the user's files from those of Python, torch and other installed packages."""

import functools
import importlib.util
import os
import sys
from types import FrameType
from typing import NamedTuple

from torch_memtrace.environment import launch, settings

# A dry run's hooks are not the job's code either.
OWN_DIRECTORIES = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    *(
        path + os.sep
        for path in getattr(importlib.util.find_spec("memtrace_simulator"), "submodule_search_locations", ())
    ),
)
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_WRITTEN_BY_TORCH = (f"{os.sep}torchinductor_", f"{os.sep}_remote_module_")
_GENERATED = (
    "<frozen ",
    "<frames omitted>",
    "<eval_with_key",
    "<generated",
    "<_remote_module",
    "<boltons.",
    "<decorator-gen",
    "<@beartype",
)


class UserCode(NamedTuple):
    """The rule as plain values, so that the writer can apply it too."""

    library_paths: list[str]
    main_package: str | None
    runs_a_string: bool
    packages: list[str]  # installed ones that count as the user's

    def includes(self, file: str) -> bool:
        if file == "<string>":
            return self.runs_a_string
        if file.startswith((*OWN_DIRECTORIES, *_GENERATED)) or any(marker in file for marker in _WRITTEN_BY_TORCH):
            return False
        if self.main_package and file.startswith(self.main_package):
            return True
        if any(f"-packages{os.sep}{package}{end}" in file for package in self.packages for end in (os.sep, ".py")):
            return True
        inside_library = file.startswith(tuple(path + os.sep for path in self.library_paths))
        return not inside_library and not any(marker in file for marker in _INSTALLED)


@functools.cache
def of_this_program() -> UserCode:
    installed = [path for path in sys.path if (path + os.sep).endswith(_INSTALLED)]
    homes = [os.path.dirname(str(sys.modules[name].__file__)) for name in ("torch", "os")]
    runs_a_string = sys.argv[:1] == ["-c"] and not launch.is_multiprocessing_child()
    packages = [name.replace(".", os.sep) for name in settings.read().packages]
    return UserCode(list(dict.fromkeys([*installed, *homes])), _main_package(), runs_a_string, packages)


def _main_package() -> str | None:
    """A program that is itself installed, and run with `python -m`, is still the user's."""
    specs = (getattr(sys.modules.get(module), "__spec__", None) for module in ("__mp_main__", "__main__"))
    name = next((spec.name for spec in specs if spec), launch.main_module() or "").partition(".")[0]
    if name in ("", "torch", "pytest", "ipykernel_launcher", "ipykernel", "IPython") or name in sys.stdlib_module_names:
        return None
    paths = list(getattr(sys.modules.get(name), "__path__", ()))
    return str(paths[0]) + os.sep if paths else None


@functools.lru_cache(maxsize=4096)
def is_user_file(file: str) -> bool:
    return of_this_program().includes(file)


def calling_line() -> tuple[str | None, int | None]:
    """The innermost line of the user's on this thread. It leaves `f_locals` alone, which would keep tensors alive."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else (None, None)
