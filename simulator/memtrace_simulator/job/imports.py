"""Patches a module that the job may import later, or never."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from torch_memtrace.common.patching import Function, around


def after_import(name: str, patch: Callable[[ModuleType], None]) -> None:
    def execute(original: Function, module: ModuleType) -> None:
        original(module)
        patch(module)

    class Finder:
        def find_spec(self, wanted: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, path) if wanted == name else None
            if spec:
                around(spec.loader, "exec_module")(execute)
            return spec

    if name in sys.modules:
        patch(sys.modules[name])
    else:
        sys.meta_path.insert(0, Finder())
