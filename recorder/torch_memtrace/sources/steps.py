"""Counts optimizer steps, and labels what the optimizer holds."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch._guards import TracingContext
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from torch_memtrace import state
from torch_memtrace.sources.patching import hide_from_compiler

if TYPE_CHECKING:
    from torch_memtrace.recorder import Recorder

_LONGEST_PAUSE = 64  # steps


@dataclass
class _Schedule:
    """Labelling walks every parameter, so it is done ever more rarely while it finds nothing new."""

    state_identity: tuple[int, ...] = ()
    pause: int = 0
    remaining: int = 0


_schedules: weakref.WeakKeyDictionary[Optimizer, _Schedule] = weakref.WeakKeyDictionary()


def install() -> None:
    hide_from_compiler(_after_step)
    register_optimizer_step_post_hook(_after_step)


def _is_being_traced() -> bool:
    """Asking `torch.compiler.is_compiling` would make dynamo compile the hook away, where it now leaves it to run."""
    return TracingContext.try_get() is not None


# What `torch.compiler.assume_constant_result` does, without importing dynamo.
vars(_is_being_traced)["_dynamo_marked_constant"] = True


def _after_step(optimizer: Optimizer, args: object, kwargs: object) -> None:
    if _is_being_traced():
        return
    recorder = state.recorder
    if recorder is None:
        return
    try:
        _label_if_due(recorder, optimizer)
    except Exception as error:
        recorder.report_failure("categories", error)
    # The hook also fires for a step inside a step, as when a subclass calls super().step().
    if recorder.counts_optimizer_steps and recorder.probe.optimizer_depth() <= 1:
        recorder.finish_step()


def _label_if_due(recorder: Recorder, optimizer: Optimizer) -> None:
    schedule = _schedules.get(optimizer) or _schedules.setdefault(optimizer, _Schedule())
    state_identity = (id(recorder), id(optimizer.state), len(optimizer.state))
    schedule.remaining -= 1
    if schedule.remaining >= 0 and schedule.state_identity == state_identity:
        return
    with torch._C.DisableTorchFunction():
        found_new = _label(recorder, optimizer)
    schedule.state_identity = state_identity
    schedule.remaining = schedule.pause = 0 if found_new else min(2 * schedule.pause + 1, _LONGEST_PAUSE)
    group = optimizer.param_groups[0] if optimizer.param_groups else {}
    options = {name: group[name] for name in ("foreach", "fused") if name in group}
    recorder.outbox.list_fact("optimizers", {"class": type(optimizer).__name__, "options": options})


def _label(recorder: Recorder, optimizer: Optimizer) -> bool:
    label, found_new = recorder.labels.label, False
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            found_new |= label(parameter, "parameter")
            if parameter.is_leaf:
                found_new |= label(parameter.grad, "gradient", owned_like=parameter)
    for parameter, values in list(optimizer.state.items()):
        for value in values.values() if isinstance(values, dict) else [values]:
            for tensor in value if isinstance(value, list) else [value]:
                found_new |= label(tensor, "optimizer_state", owned_like=parameter)
    return found_new
