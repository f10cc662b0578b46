"""Tells the user's files from those of Python, torch and other installed packages."""

import functools
import os
import sys
from types import FrameType

import torch

from torch_memtrace import launch

OWN_DIRECTORY = os.path.dirname(__file__) + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_WRITTEN_BY_TORCH = (f"{os.sep}torchinductor_", f"{os.sep}_remote_module_")
_GENERATED = (
    "<frozen ",
    "<eval_with_key",
    "<generated",
    "<_remote_module",
    "<boltons.",
    "<decorator-gen",
    "<@beartype",
)


@functools.cache
def library_paths() -> tuple[str, ...]:
    installed = [path for path in sys.path if (path + os.sep).endswith(_INSTALLED)]
    return tuple(dict.fromkeys([*installed, os.path.dirname(torch.__file__), os.path.dirname(os.__file__)]))


def _main_package() -> str | None:
    """A program that is itself installed, and run with `python -m`, is still the user's."""
    name = getattr(getattr(sys.modules.get("__main__"), "__spec__", None), "name", "").partition(".")[0]
    if name in ("", "torch", "pytest", "ipykernel_launcher", "ipykernel", "IPython") or name in sys.stdlib_module_names:
        return None
    paths = list(getattr(sys.modules.get(name), "__path__", ()))
    return str(paths[0]) + os.sep if paths else None


@functools.lru_cache(maxsize=4096)
def is_user_file(file: str) -> bool:
    if file == "<string>":  # python -c, unless it is multiprocessing's own
        return sys.argv[:1] == ["-c"] and not launch.is_multiprocessing_child()
    if file.startswith((OWN_DIRECTORY, *_GENERATED)) or any(marker in file for marker in _WRITTEN_BY_TORCH):
        return False
    if (package := _main_package()) and file.startswith(package):
        return True
    inside_library = file.startswith(tuple(path + os.sep for path in library_paths()))
    return not inside_library and not any(marker in file for marker in _INSTALLED)


def calling_line() -> tuple[str | None, int | None]:
    """The innermost line of the user's on this thread. It leaves `f_locals` alone, which would keep tensors alive."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else (None, None)
