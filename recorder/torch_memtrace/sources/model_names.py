"""Distinguishes two models that have the same paths, such as a teacher and its student, by their variables.

The later one is recorded with its name before each path. The earlier one has run under bare paths by then, so the
table `model_names` has the analysis put its name there.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass

from torch.nn import Module

from torch_memtrace.common.introspection import attributes
from torch_memtrace.recording import Recording
from torch_memtrace.sources import variables
from torch_memtrace.sources.code_names import CodeNames

Tree = list[tuple[list[str], Module]]  # each module, with every path that leads to it
_MAX_NAMES = 32  # further models share the bare paths


@dataclass
class _Model:
    root: weakref.ref[Module]
    kind: str
    addresses: set[int]  # its own and its wrappers'
    weighted: dict[str, int]  # the path and address of itself and of each module with parameters
    is_only_user: bool  # of its bare paths, so far
    name: str = ""


class ModelNames:
    def __init__(self, recorder: Recording, code_names: CodeNames) -> None:
        self._recorder, self._code_names = recorder, code_names
        self._models: list[_Model] = []
        self._used: set[str] = set()
        self._renamed: set[str] = set()
        self._names = 0

    def name_for(self, model: Module, tree: Tree) -> str:
        """What to put before a model's paths. It is empty unless another model has them."""
        kind, members = type(model).__name__, {id(module) for _, module in tree}
        self._models = [known for known in self._models if known.root() is not None]
        if same := next((known for known in self._models if known.root() is model), None):
            return "" if same.is_only_user else same.name
        weighted = {paths[0] or kind: id(module) for paths, module in tree if attributes(module).get("_parameters")}
        if not weighted or self._names >= _MAX_NAMES:
            return ""
        weighted[kind] = id(model)
        self._models = [known for known in self._models if id(known.root()) not in members]
        conflicts = [
            known
            for known in self._models
            if any(weighted.get(path, address) != address for path, address in known.weighted.items())
        ]
        addresses = {id(module) for paths, module in tree if not paths[0]}
        new = _Model(weakref.ref(model), kind, addresses, weighted, self._used.isdisjoint(weighted))
        self._models.append(new)
        if conflicts or not self._renamed.isdisjoint(weighted):
            new.name, new.is_only_user = self._name(new), False
        self._used.update(weighted)
        for conflict in conflicts:
            if conflict.is_only_user and not conflict.name:
                self._rename(conflict)
        return new.name

    def _rename(self, model: _Model) -> None:
        model.name = self._name(model)
        self._renamed.update(model.weighted)
        outbox = self._recorder.outbox
        outbox.put("model_names", outbox.now_ns(), model.kind, model.name)

    def _name(self, model: _Model) -> str:
        if variable := variables.name_of(self._recorder.probe, model.addresses):
            self._code_names.check_variable(variable)
        stem = variable or model.kind
        taken = {known.name for known in self._models}
        self._names += 1
        return next(name for name in (stem, *(f"{stem}_{n}" for n in range(2, _MAX_NAMES + 4))) if name not in taken)
