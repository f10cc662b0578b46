"""Follows multiprocessing children: spawned ranks, which record themselves, and loader workers, which do not."""

import os
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

from torch.utils.data import dataloader

from torch_memtrace import state
from torch_memtrace.sources.patching import Function, around
from torch_memtrace.user_code import calling_line

_LOADER_WORKER = ("torch.utils.data._utils.worker", "_worker_loop")
_SPAWNED_RANK = ("torch.multiprocessing.spawn", "_wrap")


def _target_of(process: BaseProcess) -> tuple[str | None, str | None]:
    target = getattr(process, "_target", None)
    return getattr(target, "__module__", None), getattr(target, "__name__", None)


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
            recorder.host.add_loader_worker(process.pid, getattr(vars(process)["_popen"], "method", None) == "fork")

    @around(dataloader._MultiProcessingDataLoaderIter, "__init__")
    def start_loader(original: Function, iterator: Any, loader: Any) -> None:
        if recorder := state.recorder:
            with recorder.guard("loaders"):
                file, line = calling_line()
                options = {name: getattr(loader, name) for name in ("prefetch_factor", "pin_memory")}
                recorder.outbox.list_fact(
                    "loaders", {"workers": loader.num_workers, **options, "file": file, "line": line}
                )
        original(iterator, loader)

    @around(dataloader._MultiProcessingDataLoaderIter, "_shutdown_workers")
    def end_loader(original: Function, iterator: Any, shared: ModuleType = state) -> None:
        """It is also called while the interpreter ends, when this module's globals may be gone."""
        if (recorder := getattr(shared, "recorder", None)) and not getattr(iterator, "_shutdown", True):
            with recorder.guard("loaders"):
                recorder.host.take_leave_of_workers()
        original(iterator)


def _assume_rank(index: int) -> None:
    """mp.spawn's index is the rank on a single node. A process group or RPC has the last word."""
    recorder = state.recorder
    if recorder is not None and not recorder.rank_is_certain:
        several_nodes = any(os.environ.get(name, "0") != "0" for name in ("RANK", "NODE_RANK", "SLURM_NODEID"))
        recorder.outbox.set_facts(local_rank=index, rank=None if several_nodes else index)
