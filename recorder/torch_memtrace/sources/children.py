"""Follows multiprocessing children: ranks and other workers, which record themselves, and loader workers."""

from __future__ import annotations

import multiprocessing.process
import os
from collections.abc import Callable
from multiprocessing import popen_fork
from multiprocessing.process import BaseProcess, current_process
from typing import Any

from torch_memtrace import state
from torch_memtrace.common.patching import Function, around
from torch_memtrace.environment import liveness, ray_job
from torch_memtrace.recording import Recording
from torch_memtrace.sources.loaders import Loaders

_LOADER_WORKER = ("torch.utils.data._utils.worker", "_worker_loop")
_SPAWNED_RANK = ("torch.multiprocessing.spawn", "_wrap")


def _target_of(process: BaseProcess) -> tuple[str | None, str | None]:
    target = getattr(process, "_target", None)
    return getattr(target, "__module__", None), getattr(target, "__name__", None)


def describe_self(recorder: Recording) -> None:
    if current_process().daemon or ray_job.is_worker():
        recorder.outbox.set_facts(pool_worker=True)


def note_daemons(recorder: Recording) -> None:
    """multiprocessing terminates them after this process's recording has ended."""
    for child in list(vars(multiprocessing.process)["_children"]):
        if child.daemon:
            _note_termination(recorder, vars(child)["_popen"])


def _note_termination(recorder: Recording, child: popen_fork.Popen) -> None:
    """An older kernel may not tell the child's writer which signal ended it."""
    if child.returncode is None and liveness.start_ticks(child.pid) is not None:
        recorder.outbox.put("terminations", recorder.outbox.now_ns(), child.pid)


def install(
    wake: Callable[[], None], become_loader_worker: Callable[[], None], finish: Callable[[BaseException | None], None]
) -> None:
    @around(BaseProcess, "_bootstrap")
    def run_child(original: Function, process: Any, *args: Any, **kwargs: Any) -> Any:
        """A forked child runs no atexit handler, and no child's exception reaches sys.excepthook."""
        run = process.run

        def run_and_finish() -> None:
            del process.run
            if _target_of(process) == _LOADER_WORKER:
                become_loader_worker()
            elif _target_of(process) == _SPAWNED_RANK:
                wake()
                _assume_rank(process._args[1])
            elif state.recorder is not None:  # it was spawned, and imported torch on the way here
                describe_self(state.recorder)
                wake()
            try:
                run()
            except BaseException as error:
                finish(error)
                raise
            finish(None)

        process.run = run_and_finish
        return original(process, *args, **kwargs)

    @around(BaseProcess, "start")
    def start_child(original: Function, process: BaseProcess) -> None:
        recorder = state.recorder
        if recorder and _target_of(process) == _SPAWNED_RANK and not recorder.rank_is_certain:
            # Its variables, if any, gave the node's rank. The ranks are its children.
            recorder.outbox.set_facts(rank=None, local_rank=None, world_size=None)
        is_worker = _target_of(process) == _LOADER_WORKER
        original(process)
        if recorder and is_worker and process.pid:
            is_forked = getattr(vars(process)["_popen"], "method", None) == "fork"
            recorder.source(Loaders).add_worker(process.pid, is_forked)

    @around(popen_fork.Popen, "terminate")
    def terminate_child(original: Function, child: popen_fork.Popen) -> None:
        if state.recorder is not None:
            _note_termination(state.recorder, child)
        original(child)


def _assume_rank(index: int) -> None:
    """mp.spawn's index is the rank on a single node. A process group or RPC overrides it."""
    recorder = state.recorder
    if recorder is not None and not recorder.rank_is_certain:
        several_nodes = any(os.environ.get(name, "0") != "0" for name in ("RANK", "NODE_RANK", "SLURM_NODEID"))
        recorder.outbox.set_facts(local_rank=index, rank=None if several_nodes else index)
