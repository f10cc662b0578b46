"""Learns the rank and the process groups from torch.distributed. The probe records the collectives."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from torch_memtrace import state
from torch_memtrace.common.patching import Function, around
from torch_memtrace.environment import identity
from torch_memtrace.recording import Recording
from torch_memtrace.sources import fallback_collectives
from torch_memtrace.sources.code_names import CodeNames

_inherited: dict[int, str] = {}  # the names of the groups that were there at a fork, by id; they are the parent's


class Groups:
    def __init__(self, recorder: Recording, code_names: CodeNames) -> None:
        self._recorder, self._code_names = recorder, code_names
        self._written: dict[str, list[int]] = {name: [] for name in _inherited.values()}

    def add(self, group: Any, name: str, ranks: list[int], backend: str) -> None:
        if self._written.get(name) == ranks:
            return
        self._written[name] = ranks
        outbox, description = self._recorder.outbox, getattr(group, "group_desc", None)
        with self._recorder.guard("data_names"):
            self._code_names.check_label(description or "")
        outbox.put("groups", outbox.now_ns(), name, description, backend, ranks)
        if self._recorder.mode == "fallback":
            fallback_collectives.watch(self._recorder, group, name)

    def sample(self) -> None:
        """Finds the groups that were made before recording began, or by splitting another."""
        if not dist.is_available():
            return
        world = dist.distributed_c10d._world
        if set(world.pg_names.values()) <= self._written.keys():
            return
        for group, ranks in list(world.pg_group_ranks.items()):
            if group in world.pg_map and world.pg_names.get(group) not in (None, *self._written):
                self.add(group, world.pg_names[group], list(ranks), str(world.pg_map[group][0]))


def endpoint_of(store: Any) -> str | None:
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    stores: Any = torch._C._distributed_c10d  # its stubs lack FileStore.path
    if isinstance(store, stores.TCPStore):
        return f"{store.host}:{store.port}"
    return f"file://{store.path}" if isinstance(store, stores.FileStore) else None


def after_fork() -> None:
    if dist.is_available():
        _inherited.update({id(group): name for group, name in dist.distributed_c10d._world.pg_names.items()})


def adopt_existing(recorder: Recording) -> None:
    if dist.is_available() and dist.is_initialized() and id(dist.group.WORLD) not in _inherited:
        store = dist.distributed_c10d._get_default_store()
        recorder.bind_rank(dist.get_rank(), dist.get_world_size(), endpoint_of(store))
        recorder.source(Groups).sample()


def install(wake: Callable[[], None]) -> None:
    if not dist.is_available():
        return

    # Callers import init_process_group by name, but it looks this helper up each time.
    @around(dist.distributed_c10d, "_new_process_group_helper")
    def new_group(original: Function, *args: Any, **kwargs: Any) -> Any:
        wake()
        recorder = state.recorder
        if recorder is None:
            return original(*args, **kwargs)
        given: dict[str, Any] = {}
        with recorder.guard("groups"):
            given = inspect.signature(original).bind(*args, **kwargs).arguments
            if not given["global_ranks_in_group"] and given["group_size"] > 0:
                recorder.bind_rank(given["group_rank"], given["group_size"], endpoint_of(given["store"]))
                recorder.outbox.set_facts(settings=identity.tuning_settings())
            recorder.probe.set_tag("group", given["group_name"])  # with device_id, NCCL connects at once
        try:
            result = original(*args, **kwargs)
        finally:
            recorder.probe.set_tag("group", "")
        with recorder.guard("groups"):
            if given and isinstance(group := result[0], dist.ProcessGroup):
                if not given["global_ranks_in_group"]:  # MPI's rank is only known now
                    recorder.bind_rank(group.rank(), group.size(), endpoint_of(given["store"]))
                ranks = list(given["global_ranks_in_group"] or range(group.size()))
                recorder.source(Groups).add(group, given["group_name"], ranks, str(given["backend"]))
        return result
