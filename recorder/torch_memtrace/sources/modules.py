"""Names each module by its path in the model, the first time that the probe finds it running.

Forward hooks would slow every call, make torch.compile warn and cost TransformerEncoder its fast path.
"""

from __future__ import annotations

import functools
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch.nn import Module

from torch_memtrace.sources import models
from torch_memtrace.sources.patching import hide_from_compiler
from torch_memtrace.sources.peeking import attributes, is_a

if TYPE_CHECKING:
    from torch_memtrace.session.recorder import Recorder

_WRAPPED = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")
_MOST_REPEATS = 10_000  # of shared modules in one tree, whose paths can multiply
_SEARCHES = 3  # for a class that forward makes anew on each call, and that is never found in the model


@dataclass(frozen=True)
class _Known:
    reference: weakref.ref[Module]
    path: str  # empty for the root
    shown: str
    tree_size: int


def _children(module: Module) -> Iterator[tuple[str, Module]]:
    """With an empty name for what a wrapper such as DDP wraps, so that paths are those of the bare model."""
    is_parallel = is_a(module, torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
    for name, child in list(attributes(module).get("_modules", {}).items()):
        if child is not None:
            yield ("" if name in _WRAPPED or (is_parallel and name == "module") else name), child


def _walk(root: Module, path: str) -> list[tuple[list[str], Module]]:
    """Each module of the tree, with every path that leads to it."""
    found: dict[int, tuple[list[str], Module]] = {}
    pending: list[tuple[str, Module, tuple[int, ...]]] = [(path, root, ())]
    repeats = 0
    while pending:
        path, module, above = pending.pop()
        repeats += id(module) in found
        if id(module) not in found or (id(module) not in above and repeats <= _MOST_REPEATS):
            found.setdefault(id(module), ([], module))[0].append(path)
            above += (id(module),)
            pending += reversed([(_join(path, name), child, above) for name, child in _children(module)])
    return list(found.values())


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path and name else path or name


class Modules:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._known: dict[int, _Known] = {}
        self._originals: dict[int, int] = {}  # a replica shares its original's dictionary of hooks
        self._searches: Counter[tuple[str, str]] = Counter()
        self._prune_at = 1000

    def forget(self) -> None:
        """After a pause, when parameters may have moved."""
        for address in self._known:
            self._recorder.probe.forget_module(address, None)
        self._known.clear()

    def living(self) -> list[tuple[Module, str, str]]:
        """Each named module, with its path and the name that it goes by."""
        known = list(self._known.values())
        return [(module, each.path, each.shown) for each in known if (module := each.reference()) is not None]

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
            self._name_tree(module, "")
            return
        kind = (above.shown, type(module).__name__)
        if self._searches[kind] < _SEARCHES:
            self._name_tree(parent, above.path)
        if self._lookup(module) is None:
            self._searches[kind] += 1
            if attributes(module).get("_parameters") or any(
                self._lookup(child) is None for _, child in _children(module)
            ):
                self._name_tree(module, "")  # a model of its own, held outside the tree
            else:
                self._register(module, above.path, above.shown, 0, [])

    def _name_tree(self, root: Module, root_path: str) -> None:
        tree = _walk(root, root_path)
        model = [module for paths, module in tree if paths[0] == root_path][-1]
        for paths, module in tree:
            known, path = self._lookup(module), paths[0]
            if known is None or (not root_path and known.tree_size < len(tree)):
                shown = path or type(model).__name__
                self._register(module, path, shown, len(tree), [shown, *filter(None, paths[1:])])
                self._label_tensors(module, path, shown)
        members = [module for _, module in tree]
        if not root_path and (description := models.describe(self._recorder.probe, model, members)):
            self._recorder.outbox.list_fact("models", description)

    def _name_replica(self, root: Module) -> bool:
        for _, replica in _walk(root, ""):
            original = self._known.get(self._originals.get(id(attributes(replica).get("_forward_hooks")), 0))
            if original is not None and original.reference() is not None:
                self._register(replica, original.path, original.shown, original.tree_size, [original.shown])
                self._label_tensors(replica, original.path, original.shown)
        return self._lookup(root) is not None

    def _register(self, module: Module, path: str, shown: str, tree_size: int, places: list[str]) -> None:
        probe = self._recorder.probe
        # A dead module's address is reused at once. The callback runs no Python code.
        reference = weakref.ref(module, functools.partial(probe.forget_module, id(module)))
        self._known[id(module)] = _Known(reference, path, shown, tree_size)
        if not attributes(module).get("_is_replica"):
            self._originals[id(attributes(module).get("_forward_hooks"))] = id(module)
        probe.name_module(module, [f"{place.replace(chr(10), ' ')}\n{type(module).__name__}" for place in places])

    def _label_tensors(self, module: Module, path: str, shown: str) -> None:
        labels = self._recorder.labels
        groups: list[tuple[str, Any]] = [
            ("parameter", attributes(module).get("_former_parameters") or attributes(module).get("_parameters", {})),
            ("buffer", attributes(module).get("_buffers", {})),
        ]
        for category, tensors in groups:
            for name, tensor in list(tensors.items()):
                if tensor is not None:
                    labels.label(tensor, category, labels.owner(_join(path, name), shown))

    def _prune(self) -> None:
        for address, known in list(self._known.items()):
            if known.reference() is None and self._known.get(address) is known:
                self._known.pop(address, None)
        self._originals = {hooks: address for hooks, address in list(self._originals.items()) if address in self._known}
        self._prune_at = 2 * len(self._known) + 1000


hide_from_compiler(Modules.name)
