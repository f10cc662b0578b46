"""Notices what advice depends on: modules that left training mode, and what optimizers have or have yet to allocate."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import optim
from torch.optim import Optimizer

from torch_memtrace import state
from torch_memtrace.common.introspection import attributes, field, is_a
from torch_memtrace.common.patching import around
from torch_memtrace.recording import Recording
from torch_memtrace.sources.labels import Labels
from torch_memtrace.sources.modules import Modules

_MAX_MODE_ROWS = 1000
_MAX_MODES_AT_ONCE = 8
# An optimizer's own tensors, if they are at least this part of the rest, are taken for shards of master weights.
_MASTER_PARTS = 64
_TWO_MOMENTS = (optim.Adam, optim.AdamW, optim.Adamax, optim.NAdam, optim.RAdam, optim.Adadelta)


def install() -> None:
    @around(Optimizer, "add_param_group")  # an OOM can come before the first step
    def add_param_group(original: Any, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if state.recorder is not None:
            state.recorder.source(Training).remember(optimizer)
        return original(optimizer, *args, **kwargs)


class Training:
    def __init__(self, recorder: Recording, modules: Modules, labels: Labels) -> None:
        self._recorder, self._modules, self._labels = recorder, modules, labels
        self._optimizers: dict[int, weakref.ref[Optimizer]] = {}
        self._stepped: set[int] = set()
        self._evaluating: set[int] = set()
        self._mode_rows = 0
        self._versions: dict[int, int] = {}
        self._idle: list[int] = []

    def remember(self, optimizer: Optimizer, has_stepped: bool = False) -> None:
        living = {key: known for key, known in list(self._optimizers.items()) if known() is not None}
        self._optimizers = living | {id(optimizer): weakref.ref(optimizer)}
        self._stepped = (self._stepped & living.keys()) | ({id(optimizer)} if has_stepped else set())

    def check_modes(self, is_last_chance: bool = False) -> None:
        if self._mode_rows > _MAX_MODE_ROWS and not is_last_chance:
            return
        evaluating = self._modules.evaluating()
        changed, self._evaluating = evaluating ^ self._evaluating, evaluating
        if not changed:
            return
        named = self._modules.living()
        paths = {path: (shown, id(module)) for module, path, shown in named if id(module) in changed}
        outermost = [entry for path, entry in paths.items() if not path or path.rpartition(".")[0] not in paths]
        for shown, key in outermost[:_MAX_MODES_AT_ONCE]:
            self._mode_rows += 1
            outbox = self._recorder.outbox
            outbox.put("modes", outbox.now_ns(), self._recorder.steps, shown, key not in evaluating)

    def check_parameters(self) -> None:
        """A parameter is idle if it has a gradient, no optimizer has it, and nothing else has changed it."""
        optimized = {id(parameter): parameter for parameter in self._optimized()}
        if not optimized:
            return
        idle: dict[int, None] = {}
        size, probe = 0, self._recorder.probe
        for module, path, shown in self._modules.living():
            for name, parameter in list(attributes(module).get("_parameters", {}).items()):
                if not is_a(parameter, torch.Tensor) or optimized.get(id(parameter)) is not None:
                    optimized[id(parameter)] = False
                elif field(parameter, "is_leaf") and probe.has_gradient(field(parameter, "_cdata")):
                    owner = self._labels.owner(f"{path}.{name}" if path else name, shown, parameter)
                    version = field(parameter, "_version")
                    if self._versions.setdefault(owner, version) == version:
                        idle[owner] = None
                        size += self._bytes(parameter)
        masters = sum(self._bytes(tensor) for tensor in optimized.values() if is_a(tensor, torch.Tensor))
        owners = sorted(idle) if masters < size / _MASTER_PARTS else []
        if owners != self._idle:
            self._idle, outbox = owners, self._recorder.outbox
            outbox.put("idle_parameters", outbox.now_ns(), self._recorder.steps, owners)

    def note_pending_state(self) -> None:
        """What the optimizers whose first step an OOM has prevented would still have needed."""
        gradient_bytes = state_bytes = 0
        for optimizer in (each for each in self._living() if id(each) not in self._stepped):
            started = {id(parameter) for parameter in list(attributes(optimizer).get("state", ()))}
            for group in attributes(optimizer).get("param_groups", ()):
                for parameter in group["params"]:
                    if id(parameter) not in started and field(parameter, "requires_grad"):
                        size = self._recorder.probe.tensor_bytes(self._labels.key(parameter))
                        state_bytes += size * _state_tensors(type(optimizer), group)
                        gradient_bytes += 0 if self._recorder.probe.has_gradient(field(parameter, "_cdata")) else size
        self._recorder.outbox.set_facts(pending={"gradient_bytes": gradient_bytes, "state_bytes": state_bytes})

    def _living(self) -> Iterator[Optimizer]:
        return (optimizer for known in list(self._optimizers.values()) if (optimizer := known()) is not None)

    def _optimized(self) -> Iterator[Any]:
        for optimizer in self._living():
            for group in attributes(optimizer).get("param_groups", ()):
                yield from group["params"]

    def _bytes(self, tensor: torch.Tensor) -> int:
        return self._recorder.probe.tensor_bytes(field(tensor, "_cdata"))


def _state_tensors(kind: type, group: dict[str, Any]) -> int:
    """For each parameter, at least. Another library's optimizer may keep its state elsewhere, or in fewer bits."""
    if kind in _TWO_MOMENTS:
        return 2
    return int(kind is optim.RMSprop) + int(kind in (optim.SGD, optim.RMSprop) and bool(group.get("momentum")))
