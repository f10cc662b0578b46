"""Names each module by its path in the model, the first time that the probe finds it running.

Forward hooks would slow every call, make torch.compile warn and cost TransformerEncoder its fast path.
"""

from __future__ import annotations

import functools
import operator
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import Module

from torch_memtrace.common.introspection import attributes, is_a
from torch_memtrace.common.patching import hide_from_compiler
from torch_memtrace.recording import Recording
from torch_memtrace.sources import model_names, models
from torch_memtrace.sources.code_names import CodeNames
from torch_memtrace.sources.labels import Labels

_WRAPPED = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")
_MAX_REPEATS = 10_000  # of shared modules in one tree, whose paths can multiply
_MAX_ROWS = 50_000
_REFERENCE = operator.attrgetter("reference")
_SEARCHES = 3  # for a class that forward makes anew on each call, and that is never found in the model


@dataclass(frozen=True)
class _Known:
    reference: weakref.ref[Module]
    path: str  # empty for the root
    shown: str
    model: str  # what its root is shown as
    tree_size: int


def _children(module: Module) -> Iterator[tuple[str, Module]]:
    """With an empty name for what a wrapper such as DDP wraps, so that paths are those of the bare model."""
    is_parallel = is_a(module, torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
    for name, child in list(attributes(module).get("_modules", {}).items()):
        if child is not None:
            yield ("" if name in _WRAPPED or (is_parallel and name == "module") else name), child


def _walk(root: Module, path: str) -> model_names.Tree:
    found: dict[int, tuple[list[str], Module]] = {}
    pending: list[tuple[str, Module, tuple[int, ...]]] = [(path, root, ())]
    repeats = 0
    while pending:
        path, module, above = pending.pop()
        repeats += id(module) in found
        if id(module) not in found or (id(module) not in above and repeats <= _MAX_REPEATS):
            found.setdefault(id(module), ([], module))[0].append(path)
            above += (id(module),)
            pending += reversed([(_join(path, name), child, above) for name, child in _children(module)])
    return list(found.values())


def _members(modules: list[Module]) -> Iterator[tuple[str, type]]:
    for module in modules:
        for registry in ("_modules", "_parameters", "_former_parameters", "_buffers"):
            members = list(attributes(module).get(registry, {}).items())
            yield from ((name, type(member)) for name, member in members if member is not None)


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path and name else path or name


class Modules:
    def __init__(self, recorder: Recording, code_names: CodeNames, labels: Labels) -> None:
        self._recorder, self._code_names, self._labels = recorder, code_names, labels
        self._known: dict[int, _Known] = {}
        self._originals: dict[int, int] = {}  # a replica shares its original's dictionary of hooks
        self._searches: Counter[tuple[str, str]] = Counter()
        self._prune_at = 1000
        self._model_names = model_names.ModelNames(recorder, code_names)
        self._written: set[tuple[str, str, str]] = set()

    def forget(self) -> None:
        """After a pause, when parameters may have moved."""
        for address in self._known:
            self._recorder.probe.forget_module(address, None)
        self._known.clear()

    def living(self) -> list[tuple[Module, str, str]]:
        """Each named module, with its path and its display name."""
        known = list(self._known.values())
        return [(module, each.path, each.shown) for each in known if (module := each.reference()) is not None]

    def evaluating(self) -> set[int]:
        """The ids of the named modules that are in eval mode."""
        return self._recorder.probe.in_eval_mode(list(map(_REFERENCE, list(self._known.values()))))

    def name(self, running: list[Module]) -> None:
        """`running` holds the modules on the stack, outermost first."""
        with self._recorder.guard("modules"):
            parent: Module | None = None
            for module in running:
                if self._lookup(module) is None:
                    self._name_new(module, parent)
                parent = module
            if len(self._known) > self._prune_at:
                self._prune()

    def _lookup(self, module: Module) -> _Known | None:
        known = self._known.get(id(module))
        return known if known is not None and known.reference() is module else None

    def _name_new(self, module: Module, parent: Module | None) -> None:
        if attributes(module).get("_is_replica") and self._name_replica(module):
            return
        above = self._lookup(parent) if parent is not None else None
        if parent is None or above is None:
            self._name_model(module)
            return
        kind = (above.shown, type(module).__name__)
        if self._searches[kind] < _SEARCHES:
            self._name_tree(_walk(parent, above.path), above.model)
        if self._lookup(module) is None:
            self._searches[kind] += 1
            if attributes(module).get("_parameters") or any(
                self._lookup(child) is None for _, child in _children(module)
            ):
                self._name_model(module)  # a model of its own, held outside the tree
            else:
                self._register(module, above.path, above.shown, above.model, 0, [])

    def _name_model(self, root: Module) -> None:
        tree = _walk(root, "")
        model = [module for paths, module in tree if not paths[0]][-1]
        name = self._model_names.name_for(model, tree)
        shown = name or type(model).__name__
        self._name_tree(_walk(root, name) if name else tree, shown, is_whole=True)
        if description := models.describe(self._recorder.probe, model, [module for _, module in tree]):
            self._recorder.outbox.list_fact("models", description | {"name": shown})

    def _name_tree(self, tree: model_names.Tree, model: str, is_whole: bool = False) -> None:
        modules = [module for _, module in tree]
        self._code_names.check_members(_members(modules), map(type, modules))
        for paths, module in tree:
            known, path = self._lookup(module), paths[0]
            if known is None or (is_whole and known.tree_size < len(tree)):
                shown = path or model
                self._register(module, path, shown, model, len(tree), [shown, *filter(None, paths[1:])])
                self._label_tensors(module, path, shown)

    def _name_replica(self, root: Module) -> bool:
        for _, replica in _walk(root, ""):
            original = self._known.get(self._originals.get(id(attributes(replica).get("_forward_hooks")), 0))
            if original is not None and original.reference() is not None:
                path, shown = original.path, original.shown
                self._register(replica, path, shown, original.model, original.tree_size, [shown])
                self._label_tensors(replica, path, shown)
        return self._lookup(root) is not None

    def _register(self, module: Module, path: str, shown: str, model: str, tree_size: int, places: list[str]) -> None:
        probe, kind = self._recorder.probe, type(module).__name__
        places = [place.replace("\n", " ") for place in places]
        # A dead module's address is reused at once. The callback runs no Python code.
        reference = weakref.ref(module, functools.partial(probe.forget_module, id(module)))
        self._known[id(module)] = _Known(reference, path, shown, model, tree_size)
        if not attributes(module).get("_is_replica"):
            self._originals[id(attributes(module).get("_forward_hooks"))] = id(module)
        probe.name_module(module, [f"{place}\n{kind}" for place in places])
        for row in ((place, kind, model) for place in places):
            if row not in self._written and len(self._written) < _MAX_ROWS:
                self._written.add(row)
                self._recorder.outbox.put("modules", len(self._written), *row)

    def _label_tensors(self, module: Module, path: str, shown: str) -> None:
        groups: list[tuple[str, Any]] = [
            ("parameter", attributes(module).get("_former_parameters") or attributes(module).get("_parameters", {})),
            ("buffer", attributes(module).get("_buffers", {})),
        ]
        for category, tensors in groups:
            for name, tensor in list(tensors.items()):
                if tensor is not None:
                    self._labels.label(tensor, category, self._labels.owner(_join(path, name), shown, tensor))

    def _prune(self) -> None:
        for address, known in list(self._known.items()):
            if known.reference() is None and self._known.get(address) is known:
                self._known.pop(address, None)
        self._originals = {hooks: address for hooks, address in list(self._originals.items()) if address in self._known}
        self._prune_at = 2 * len(self._known) + 1000


hide_from_compiler(Modules.name)
