"""Reports each step, and stops the job after the last. With several optimizers, the most frequent one counts."""

import time
import weakref
from collections import Counter
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from memtrace_simulator import protocol
from memtrace_simulator.job import batches, ending
from torch_memtrace import state
from torch_memtrace.common.patching import Function, around, hide_from_compiler
from torch_memtrace.environment.user_code import calling_line
from torch_memtrace.sources import user_calls
from torch_memtrace.sources.steps import is_being_traced

_MOST_EXTRA_STEPS = 10  # to wait for an optimizer that steps less often, such as a generator's
_WATCHDOG_S = 0.3  # it looks at finished collectives ten times a second
_FEW_OPTIMIZERS = 4
_optimizers: dict[int, tuple[weakref.ref[Optimizer], tuple[str | None, int | None]]] = {}  # by id
_counts: Counter[int] = Counter()  # by the optimizer's id; 0 is torch_memtrace.step()


def install() -> None:
    @around(Optimizer, "__init__")
    def create(original: Function, optimizer: Optimizer, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        file, line = calling_line()
        if not _optimizers:
            protocol.report("optimizer", file=file, line=line)
        _optimizers[id(optimizer)] = weakref.ref(optimizer), (file, line)

    @around(user_calls, "step")
    def mark_step(original: Function) -> None:
        original()
        if not torch.compiler.is_compiling():
            _count(0)

    hide_from_compiler(_after_step)
    register_optimizer_step_post_hook(_after_step)


def _after_step(optimizer: Optimizer, args: object, kwargs: object) -> None:
    # The hook also fires for a step inside a step, as when a subclass calls super().step().
    if not is_being_traced() and (state.recorder is None or state.recorder.probe.optimizer_depth() <= 1):
        _count(id(optimizer))


def _count(key: int) -> None:
    _counts[key] += 1
    step, wanted = _counts[key], protocol.plan().steps
    if step == 1 and len(_counts) <= _FEW_OPTIMIZERS:
        _wait_for_watchdog()
    if step <= batches.finished_steps:
        return
    batches.finished_steps = step
    if not wanted and step.bit_count() > 3:  # a long run reports ever more rarely
        return
    protocol.report("step", step=step, trace_step=state.recorder and state.recorder.steps, live_bytes=_live_bytes())
    if not wanted or step < wanted:
        return
    waiting = _optimizers_yet_to_step(min(wanted, 2))
    if (waiting and step < wanted + _MOST_EXTRA_STEPS) or step < _last_step_of_any_rank():
        return
    for optimizer in waiting:
        parameters = [each for group in optimizer.param_groups for each in group["params"] if each.is_cuda]
        file, line = _optimizers[id(optimizer)][1]
        protocol.report("idle_optimizer", file=file, line=line, parameter_bytes=sum(p.nbytes for p in parameters))
    batches.report_those_not_run()
    ending.stop()


def _wait_for_watchdog() -> None:
    """NCCL's watchdog holds DDP's first buckets until it looks again, which can be several simulated steps later."""
    if torch.distributed.is_initialized() and torch.cuda.is_initialized():
        torch.cuda.current_stream().synchronize()
        time.sleep(_WATCHDOG_S)


def _live_bytes() -> int:
    """As requested, since the size of the block that a request gets varies from step to step."""
    devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    return sum(torch.cuda.memory_stats(device).get("requested_bytes.all.current", 0) for device in devices)


def _optimizers_yet_to_step(times: int) -> list[Optimizer]:
    """One that shares its parameters with one that has stepped is a wrapper, or has been replaced."""
    live = [optimizer for reference, _ in list(_optimizers.values()) if (optimizer := reference()) is not None]
    if len(live) < 2:
        return []
    owned = {id(each): {id(p) for group in each.param_groups for p in group["params"]} for each in live}
    covered = {parameter for key in owned if _counts[key] >= times for parameter in owned[key]}
    return [each for each in live if _counts[id(each)] < times and not owned[id(each)] & covered]


def _last_step_of_any_rank() -> int:
    """Ranks must stop together. Once this step's collectives are done, the others have said how far they need to go."""
    for device in range(torch.cuda.device_count()):
        if torch._C._cuda_hasPrimaryContext(device):  # type: ignore[attr-defined]
            torch.cuda.synchronize(device)
    return max((report.get("last_step", 0) for report in protocol.reports()), default=0)
