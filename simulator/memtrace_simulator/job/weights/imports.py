"""Patches a library whether the job imports it before torch, after torch, or never."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType

from torch_memtrace.common.patching import Function, around


def after_import(name: str, patch: Callable[[ModuleType], None]) -> None:
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, patch))


def around_everywhere(module: ModuleType, name: str, wrapper: Function) -> None:
    """As `around`, and also in the modules that have already run `from module import name`."""
    original = getattr(module, name)
    around(module, name)(wrapper)
    for other in list(sys.modules.values()):
        # A plain attribute lookup would make lazy modules import things.
        if issubclass(type(other), ModuleType):
            variables = object.__getattribute__(other, "__dict__")
            if variables.get(name) is original:
                variables[name] = getattr(module, name)


class _Finder:
    def __init__(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        self._name, self._patch, self._is_searching = name, patch, False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            around(spec.loader, "exec_module")(self._execute)
        return spec

    def _execute(self, original: Function, module: ModuleType) -> None:
        original(module)
        if module.__name__ == self._name:  # one loader may serve a whole archive
            self._patch(module)
