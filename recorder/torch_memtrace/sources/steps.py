"""Counts optimizer steps, and labels what the optimizer holds."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch._guards import TracingContext
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from torch_memtrace import state
from torch_memtrace.common.introspection import field, is_a
from torch_memtrace.common.patching import hide_from_compiler
from torch_memtrace.recording import Recording
from torch_memtrace.sources.labels import Labels
from torch_memtrace.sources.training import Training

_LONGEST_PAUSE = 64  # steps


@dataclass
class _Schedule:
    """Labelling walks every parameter, so it is done ever more rarely while it finds nothing new."""

    optimizer: weakref.ref[Optimizer]  # with no callback, in which a signal's exception would be lost
    state_identity: tuple[int, ...] = ()
    pause: int = 0
    remaining: int = 0


_schedules: dict[int, _Schedule] = {}
_wake: Callable[[], None] | None = None


def install(wake: Callable[[], None]) -> None:
    global _wake
    _wake = wake
    hide_from_compiler(_after_step)
    register_optimizer_step_post_hook(_after_step)


def is_being_traced() -> bool:
    """Asking `torch.compiler.is_compiling` would make dynamo compile the hook away, where it now leaves it to run."""
    return TracingContext.try_get() is not None


# What `torch.compiler.assume_constant_result` does, without importing dynamo.
vars(is_being_traced)["_dynamo_marked_constant"] = True


def _after_step(optimizer: Optimizer, args: object, kwargs: object) -> None:
    if is_being_traced():
        return
    if state.recorder is None and _wake is not None:
        _wake()
    recorder = state.recorder
    if recorder is None:
        return
    with recorder.guard("categories"):
        _label_if_due(recorder, optimizer)
        recorder.source(Training).check_modes()
    # The hook also fires for a step inside a step, as when a subclass calls super().step().
    if recorder.counts_optimizer_steps and recorder.probe.optimizer_depth() <= 1:
        recorder.finish_step()


def _schedule_of(optimizer: Optimizer) -> _Schedule:
    schedule = _schedules.get(id(optimizer))
    if schedule is None or schedule.optimizer() is not optimizer:
        for address, known in list(_schedules.items()):
            if known.optimizer() is None:
                _schedules.pop(address, None)
        schedule = _schedules[id(optimizer)] = _Schedule(weakref.ref(optimizer))
    return schedule


def _label_if_due(recorder: Recording, optimizer: Optimizer) -> None:
    schedule = _schedule_of(optimizer)
    state_identity = (id(recorder), id(optimizer.state), len(optimizer.state))
    schedule.remaining -= 1
    if schedule.remaining >= 0 and schedule.state_identity == state_identity:
        return
    found_new = _label(recorder, optimizer)
    schedule.state_identity = state_identity
    schedule.remaining = schedule.pause = 0 if found_new else min(2 * schedule.pause + 1, _LONGEST_PAUSE)
    training = recorder.source(Training)
    training.remember(optimizer, has_stepped=True)
    training.check_parameters()
    group = optimizer.param_groups[0] if optimizer.param_groups else {}
    options = {name: group[name] for name in ("foreach", "fused") if name in group}
    recorder.outbox.list_fact("optimizers", {"class": type(optimizer).__name__, "options": options})


def _label(recorder: Recording, optimizer: Optimizer) -> bool:
    label, found_new = recorder.source(Labels).label, False
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            found_new |= label(parameter, "parameter")
            if is_a(parameter, torch.Tensor) and field(parameter, "is_leaf"):
                found_new |= label(field(parameter, "grad"), "gradient", owned_like=parameter)
    for parameter, values in list(optimizer.state.items()):
        for value in values.values() if is_a(values, dict) else [values]:
            for tensor in value if is_a(value, list) else [value]:
                found_new |= label(tensor, "optimizer_state", owned_like=parameter)
    return found_new
