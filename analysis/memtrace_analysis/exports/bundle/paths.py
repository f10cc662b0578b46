"""Shorten a trace's file names until they say which file it is and nothing of where it was."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from memtrace_analysis.exports.bundle.pseudonyms import Names, Pseudonyms

_LIBRARY = re.compile(r"(?:.*/)?((?:site|dist)-packages/.+)|(?:.*/)?(lib(?:64)?/python3[.\d]*t?/.+)")
_TORCH_CHECKOUT = re.compile(
    r"(?:.*/)?(torch/(?:nn|optim|autograd|distributed|cuda|utils|amp|fx|_\w+)/.+|torch/\w+\.py)"
)
_GENERATED = re.compile(
    r"<(?:frozen [\w.]+|frames omitted|string|stdin|lambda|unknown|eval_with_key|ipython-input-[\w-]+)>(?:\.\d+)?"
)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
# Below these, a directory's name is often a person's, a job's or a private model's.
_SHARED = r"homes?|users|tmp|temp|scratch|mnt|cache|appdata"
_SHARED_ROOT = re.compile(rf"(?:[a-z]:)?/?|.*/(?:{_SHARED})", re.IGNORECASE)
_PRIVATE_PART = re.compile(rf"(?:^|/)(?:{_SHARED}|\.[^/]*|torchinductor_[^/]*|pytest-of-[^/]*)/", re.IGNORECASE)


class Paths:
    """Two files never get one name, since answers group by file."""

    def __init__(self, names: Names, roots: Iterable[str], libraries: Iterable[str], user_files: Iterable[str]) -> None:
        self._names = names
        self._roots = _deepest_first(roots) or _deepest_first(_common_directory(user_files))
        self._libraries = _deepest_first(libraries)
        self._elsewhere, self._generated = Pseudonyms("elsewhere"), Pseudonyms("generated")
        self._short: dict[str, str] = {}
        self._taken: set[str] = set()

    def __call__(self, file: str) -> str:
        if file not in self._short:
            short = candidate = self.shortened(file)
            copies = 1
            while candidate in self._taken:
                copies += 1
                candidate = f"copy-{copies}/{short}"
            self._taken.add(candidate)
            self._short[file] = candidate
        return self._short[file]

    def shortened(self, file: str) -> str:
        if file.startswith("<") or not file.isprintable():
            known = _GENERATED.match(file)
            return known[0] if known else f"<{self._generated(file)}>"
        path = _normal(file)
        if library := _LIBRARY.fullmatch(path):
            return self._in_library(library[1] or library[2])
        if checkout := _TORCH_CHECKOUT.fullmatch(path):
            return f"site-packages/{checkout[1]}" if _ABSOLUTE.match(path) else checkout[1]
        if (relative := _below(path, self._libraries)) and not _PRIVATE_PART.search(relative):
            return self._in_library(f"site-packages/{relative}")
        relative = _below(path, self._roots) if _ABSOLUTE.match(path) else path
        if relative is None or _PRIVATE_PART.search(relative):
            directory, name = posixpath.split(path)
            relative = f"{self._elsewhere(directory)}/{name}"
        return self._names.anonymous(relative)

    def _in_library(self, path: str) -> str:
        """torch/optim/adam.py keeps its name even if the user is called adam: findings recognise it by that."""
        return path if "-packages/torch/" in path or path.startswith("lib") else self._names.anonymous(path)


def _normal(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _deepest_first(directories: Iterable[str]) -> list[str]:
    return sorted({_normal(directory) for directory in directories if directory}, key=lambda name: (-len(name), name))


def _below(path: str, roots: list[str]) -> str | None:
    for root in roots:
        relative = path.removeprefix(root.rstrip("/") + "/")
        if relative != path and ("/" not in relative or not _SHARED_ROOT.fullmatch(root)):
            return relative
    return None


def _common_directory(files: Iterable[str]) -> list[str]:
    """Stands in for the working directory, which PyTorch's formats lack."""
    directories = [posixpath.dirname(path).split("/") for path in map(_normal, files) if _ABSOLUTE.match(path)]
    return ["/".join(posixpath.commonprefix(directories))] if directories else []
